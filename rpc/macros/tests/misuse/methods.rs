use verbline_rpc_macros::service;

struct Context;

#[service]
trait Store {
    fn blocks(&self);
    async fn changes(&mut self);
    async fn is_generic<T>(&self, value: T);
    async fn has_a_body(&self) {}
    async fn borrows(&self, key: &str);
    async fn lends(&self) -> &str;
    async fn has_a_late_context(&self, key: String, context: &Context);
    async fn has_no_name(&self, _: u8);
    async fn new(&self);
    #[rpc(nom = "other")]
    async fn has_an_unknown_option(&self);
    #[rpc(one_way)]
    async fn is_one_way_with_a_reply(&self) -> u8;
    #[rpc(fallible, infallible)]
    async fn is_both(&self);
    async fn has_a_default(&self, #[rpc(default)] limit: u8);
}

fn main() {}
