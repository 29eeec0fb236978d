//! This crate's manifest has the library under another name.

#[renamed::service(name = "plain")]
trait Plain {
    async fn double(&self, context: &renamed::Context, number: u8) -> Result<u8, ()>;
}

#[renamed::service(name = "growing", evolvable)]
trait Growing {
    #[rpc(one_way)]
    async fn note(&self, #[rpc(default)] text: String);
}

#[test]
fn the_generated_code_finds_the_library() -> Result<(), renamed::Error> {
    let connection = renamed::Endpoint::builder().build()?.connect_lazy("node1:9000");
    assert_eq!(PlainClient::new(connection.clone()).connection().address(), "node1:9000");
    assert_eq!(GrowingClient::new(connection).connection().address(), "node1:9000");
    Ok(())
}
