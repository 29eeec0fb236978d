//! Clients with keys of their own.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::watch;
use verbline_rpc::{
    Account, Context, Endpoint, EndpointBuilder, ErrorKind, Sealing, Secret, Server, Streaming,
};

use crate::fixture::{assert_fails, builder};

#[verbline_rpc::service(name = "names")]
trait Names {
    async fn own_name(&self, context: &Context) -> Option<String>;
    async fn silence(&self) -> Streaming<u8>;
}

struct Mirror;

impl Names for Mirror {
    async fn own_name(&self, context: &Context) -> Option<String> {
        context.client_name().map(Into::into)
    }

    async fn silence(&self) -> Streaming<u8> {
        Streaming::new(futures_util::stream::pending())
    }
}

fn secret() -> Secret {
    Secret::new("correct horse battery staple").unwrap()
}

fn key_of(name: &str) -> Secret {
    Secret::new(secret().derive(name)).unwrap()
}

struct Site {
    server: Server,
    revoked: watch::Sender<&'static str>,
    refusals: watch::Receiver<usize>,
}

impl Site {
    async fn start() -> Self {
        let revoked = watch::Sender::new("");
        let (count_refusal, refusals) = watch::channel(0);
        let news = revoked.subscribe();
        let find = move |identity: &[u8]| {
            let name: Arc<str> = str::from_utf8(identity).map_err(|_| "that is no name")?.into();
            let mut news = news.clone();
            let account = Account::new(Arc::clone(&name), key_of(&name));
            Ok(account.until(async move {
                drop(news.wait_for(|revoked| **revoked == *name).await);
                format!("{name} is revoked")
            }))
        };
        let endpoint = builder().secret(secret()).sealing(Sealing::None).build().unwrap();
        let server = endpoint
            .server()
            .add(NamesServer::new(Mirror))
            .accounts(find)
            .observe_strangers(move |_, _| count_refusal.send_modify(|count| *count += 1));
        Self { server: server.bind("127.0.0.1:0").await.unwrap(), revoked, refusals }
    }

    async fn connect(&self, client: EndpointBuilder) -> Result<NamesClient, verbline_rpc::Error> {
        client.build()?.connect(self.server.local_addr()).await.map(NamesClient::new)
    }
}

fn client(name: &str) -> EndpointBuilder {
    builder().client_key(name, key_of(name))
}

#[tokio::test]
async fn a_handler_knows_who_has_proved_a_key_and_the_connection_is_always_sealed() {
    let site = Site::start().await;
    let ann = site.connect(client("ann").sealing(Sealing::None)).await.unwrap();
    assert_eq!(ann.own_name().await.unwrap().as_deref(), Some("ann"));
    assert_eq!(ann.connection().info().await.unwrap().sealing, Sealing::Messages);
    let holder = site.connect(builder().secret(secret())).await.unwrap();
    assert_eq!(holder.own_name().await.unwrap(), None);
}

#[tokio::test]
async fn a_key_opens_only_its_own_account_and_does_not_pass_for_the_secret() {
    let mut site = Site::start().await;
    site.revoked.send_replace("bob");
    for (client, cause) in [
        (builder().client_key("bob", key_of("ann")), "is damaged, or was made for another"),
        (builder().client_key("ann", secret()), "is damaged, or was made for another"),
        (builder().client_key([0xff], key_of("ann")), "that is no name"),
        (builder().secret(key_of("ann")), "the secrets differ"),
        (client("bob"), "bob is revoked"),
    ] {
        assert_fails(site.connect(client).await, ErrorKind::AuthenticationFailed, &[cause]);
    }
    site.refusals.wait_for(|&count| count == 5).await.unwrap();
}

#[tokio::test]
async fn the_end_of_an_account_ends_its_connections_and_no_others() {
    let site = Site::start().await;
    let ann = site.connect(client("ann")).await.unwrap();
    let bob = site.connect(client("bob")).await.unwrap();
    let mut stream = bob.silence().await.unwrap();
    site.revoked.send_replace("bob");
    assert_fails(stream.next().await.unwrap(), ErrorKind::ConnectionLost, &["is revoked"]);
    assert_fails(bob.own_name().await, ErrorKind::AuthenticationFailed, &["is revoked"]);
    ann.own_name().await.unwrap();
}

#[tokio::test]
async fn accounts_need_a_secret_and_a_key_needs_accounts_and_an_identity() {
    let open = builder().build().unwrap().server().accounts(|_| Err(String::new()));
    assert_fails(open.bind("127.0.0.1:0").await, ErrorKind::InvalidSetting, &["secret"]);
    let plain = builder().secret(secret()).build().unwrap();
    let server = plain.server().bind("127.0.0.1:0").await.unwrap();
    let connected = client("ann").build().unwrap().connect(server.local_addr()).await;
    assert_fails(connected, ErrorKind::AuthenticationFailed, &["only the shared secret"]);
    for identity in [Vec::new(), vec![0; 513]] {
        let built = Endpoint::builder().client_key(identity, secret()).build();
        assert_fails(built, ErrorKind::InvalidSetting, &["identity"]);
    }
}
