//! Wrong ports, wrong secrets, limits and misbehaving peers, on loopback.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod accounts;
mod by_the_book;
mod fixture;
mod limits;
mod misbehaviour;
mod seals;
mod secrets;
mod strangers;
