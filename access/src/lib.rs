//! Lets users in without the cluster's secret: tokens in Hadoop's layout, where a client finds its
//! own, and how a daemon checks them. This crate promises no stable API.

mod authority;
mod block_tokens;
mod credentials;
mod token;
mod token_list;
mod writable;

pub use authority::{Authority, Refusal};
pub use block_tokens::BlockUse;
pub use credentials::{client_endpoint, endpoint_with_token, find_token, read_token_file};
pub use token::{Identifier, Malformed, Token};
pub use token_list::{Label, TokenKind, TokenList};
