//! A client's machine and a server's, stepped against each other in simulated time.

mod calls;
mod endings;
mod messages;
mod random;
mod replies;
mod simulation;
mod streams;
