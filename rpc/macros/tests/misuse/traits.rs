use verbline_rpc_macros::service;

#[service]
struct NotATrait;

#[service(nom = "a")]
trait UnknownOption {}

#[service(name = "a b")]
trait BlankInName {}

#[service]
trait Generic<T> {}

#[service]
trait WithConstant {
    const LIMIT: u8;
}

#[service]
trait Twice {
    async fn get(&self);
    #[rpc(name = "get")]
    async fn fetch(&self);
}

// The trait is still there, so its implementation adds no error.
impl Twice for () {
    async fn get(&self) {}
    async fn fetch(&self) {}
}

fn main() {}
