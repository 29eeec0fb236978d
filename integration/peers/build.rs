//! Generates tonic's client and server, with no need for protoc.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

fn method(name: &str, input: &str) -> MethodBuilder {
    Method::builder()
        .name(name.to_lowercase())
        .route_name(name)
        .input_type(input)
        .output_type("crate::Value")
        .codec_path("tonic_prost::ProstCodec")
}

fn main() {
    let service = Service::builder()
        .name("Echo")
        .package("peer")
        .method(method("Echo", "crate::Value").build())
        .method(method("Produce", "crate::Order").server_streaming().build());
    Builder::new().compile(&[service.build()]);
}
