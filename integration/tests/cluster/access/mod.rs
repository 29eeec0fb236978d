//! Users who hold a token and no secret.

mod audit;
mod hadoop_table;
mod https;
mod rpc_table;
mod table;
mod tokens;
mod webhdfs_table;

use verbline_client::{Client, Config};
use verbline_integration::Cluster;

use crate::web::Site;

impl Site {
    /// The settings of a user who has only `token`.
    pub async fn config_with(&self, token: &str) -> Config {
        let home = tempfile::tempdir_in(&self.cluster.host().home).unwrap().keep();
        std::fs::create_dir(home.join(".verbline")).unwrap();
        std::fs::write(home.join(".verbline/token"), token).unwrap();
        self.cluster.config().set("user.home", home.display()).clone()
    }

    pub async fn client_with(&self, token: &str) -> verbline_client::Result<Client> {
        Client::from_config(&self.config_with(token).await).await
    }

    pub async fn admin(&self, arguments: &str) -> String {
        self.cluster.host().run(format!("{} dfsadmin {arguments}", self.cluster.verbline())).await
    }
}

/// The start of a command line of a user whose home has no secret.
fn without_secret(cluster: &Cluster) -> String {
    format!("HOME=$HOME/elsewhere {}", cluster.verbline())
}
