//! A cluster as its HTTP clients see it. The tests that need Python or Chromium are ignored unless
//! `integration/test` runs them.

mod metrics;
mod status_page;
mod webhdfs;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use verbline_integration::{Cluster, Process, eventually};

pub async fn http_address(daemon: &Process) -> String {
    let whole_line =
        |log: String| Some(log.split_once("HTTP at http://")?.1.split_once('\n')?.0.to_owned());
    eventually(async || {
        whole_line(daemon.logged("HTTP at http://").await).ok_or("its line has not ended")
    })
    .await
}

pub struct Site {
    pub cluster: Cluster,
    pub address: String,
}

impl Site {
    pub async fn start(datanodes: usize, options: &str) -> Self {
        let cluster = Cluster::local(datanodes, options).await;
        cluster.client().await.set_mode("/", 0o777).await.unwrap();
        Self { address: http_address(&cluster.namenode).await, cluster }
    }

    /// The status and the body, after any redirect.
    pub async fn curl(&self, options: &str, rest: &str) -> (u16, String) {
        let curl = "curl -sSLg --noproxy '*' --path-as-is -w '%{http_code}'";
        let output = self
            .cluster
            .host()
            .run(format!("{curl} {options} 'http://{}{rest}'", self.address))
            .await;
        let (body, status) = output.split_at(output.len() - 3);
        (status.parse().unwrap(), body.into())
    }

    /// As alice, unless the query says otherwise.
    pub async fn call(&self, options: &str, path: &str, query: &str) -> (u16, Value) {
        let (status, body) = self
            .curl(options, &format!("/webhdfs/v1{path}?op={query}&user.name=alice&unknown=1"))
            .await;
        (status, serde_json::from_str(&body).unwrap_or(body.into()))
    }

    /// Sends the datanode the `start` of `length` bytes for `/f`, as the superuser.
    pub async fn begin_upload(
        &self,
        method: &str,
        query: &str,
        start: &[u8],
        length: usize,
    ) -> TcpStream {
        let datanode = http_address(&self.cluster.datanodes[0]).await;
        let target = format!("/webhdfs/v1/f?user.name={}&op={query}", verbline_conf::login_name());
        let head = format!(
            "{method} {target} HTTP/1.1\r\nHost: {datanode}\r\nContent-Length: {length}\r\n\r\n"
        );
        let mut upload = TcpStream::connect(datanode).await.unwrap();
        upload.write_all(&[head.as_bytes(), start].concat()).await.unwrap();
        upload
    }

    pub async fn token(&self, arguments: &str) -> String {
        self.cluster.host().run(format!("verbline token {arguments}")).await.trim().into()
    }
}
