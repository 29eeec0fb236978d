//! The headers of calls and answers, and the opening of a connection.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct RequestHeader {
    #[prost(sint32, required, tag = 3)]
    pub call_id: i32,
    #[prost(bytes = "vec", required, tag = 4)]
    pub client_id: Vec<u8>,
    #[prost(sint32, optional, tag = 5)]
    pub retry_count: Option<i32>,
}

/// Follows the [`RequestHeader`] of a call.
#[derive(Clone, PartialEq, Message)]
pub struct MethodHeader {
    #[prost(string, required, tag = 1)]
    pub method: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ResponseHeader {
    #[prost(uint32, required, tag = 1)]
    pub call_id: u32,
    #[prost(int32, required, tag = 2)]
    pub status: i32,
    #[prost(uint32, optional, tag = 3)]
    pub ipc_version: Option<u32>,
    #[prost(string, optional, tag = 4)]
    pub exception_class: Option<String>,
    #[prost(string, optional, tag = 5)]
    pub error_message: Option<String>,
    #[prost(int32, optional, tag = 6)]
    pub error_detail: Option<i32>,
    #[prost(bytes = "vec", optional, tag = 7)]
    pub client_id: Option<Vec<u8>>,
    #[prost(sint32, optional, tag = 8)]
    pub retry_count: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConnectionContext {
    #[prost(message, optional, tag = 2)]
    pub user: Option<UserInformation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UserInformation {
    #[prost(string, optional, tag = 1)]
    pub effective_user: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sasl {
    #[prost(int32, required, tag = 2)]
    pub state: i32,
    #[prost(bytes = "vec", optional, tag = 3)]
    pub token: Option<Vec<u8>>,
    #[prost(message, repeated, tag = 4)]
    pub auths: Vec<SaslAuth>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SaslAuth {
    #[prost(string, required, tag = 1)]
    pub method: String,
    #[prost(string, required, tag = 2)]
    pub mechanism: String,
    #[prost(string, optional, tag = 3)]
    pub protocol: Option<String>,
    #[prost(string, optional, tag = 4)]
    pub server_id: Option<String>,
    #[prost(bytes = "vec", optional, tag = 5)]
    pub challenge: Option<Vec<u8>>,
}
