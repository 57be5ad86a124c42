//! A server with three compute nodes, to which it sends all the work that it can.

use std::fs;
use std::path::PathBuf;

use crate::node::issue_certificates;
use crate::{Node, Server};

/// Settings of `[cluster]` that name another place for rowgroups than a folder of the test's own.
const STORAGE_VARIABLE: &str = "THREESCORE_TEST_STORAGE";

pub struct Cluster {
    pub nodes: Vec<Node>,
    pub server: Server,
}

impl Cluster {
    /// The service objective that has three nodes.
    pub const OBJECTIVE: &str = "DW1500c";

    pub async fn start() -> Self {
        Self::with_config("min_rows = 0\ntimeout_seconds = 60").await
    }

    /// The text continues the `[cluster]` section.
    pub async fn with_config(toml: &str) -> Self {
        Self::around(Server::unstarted(""), toml).await
    }

    /// Gives nodes to a server, which may have data already.
    pub async fn around(mut server: Server, toml: &str) -> Self {
        let folder = server.folder().to_owned();
        let (config, certificates) = (folder.join("threescore.toml"), folder.join("certificates"));
        issue_certificates(&certificates);
        fs::create_dir(folder.join("shared")).expect("a shared folder");
        let storage = std::env::var(STORAGE_VARIABLE)
            .unwrap_or_else(|_| format!("storage = 'file://{}/shared'", folder.display()));
        let write = |nodes: &[String]| {
            let own = format!(
                "nodes = {nodes:?}\nlisten = '127.0.0.1:0'\ncertificates = {certificates:?}"
            );
            fs::write(&config, format!("[cluster]\n{own}\n{storage}\n{toml}"))
                .expect("a config file");
        };
        write(&[]);
        let nodes: Vec<_> =
            (0..3).map(|it| Node::start(&config, folder.join(format!("node{it}")))).collect();
        write(&nodes.iter().map(Node::address).collect::<Vec<_>>());
        server.restart();
        let cluster = Self { nodes, server };
        cluster.scale("warehouse", Self::OBJECTIVE).await;
        cluster
    }

    pub async fn scale(&self, database: &str, objective: &str) {
        let sql = format!("ALTER DATABASE {database} MODIFY (SERVICE_OBJECTIVE = '{objective}')");
        self.server.connect().await.run(&sql).await;
    }

    /// Edits the configuration file, which each process reads as it starts.
    pub fn configure(&self, edit: impl FnOnce(String) -> String) {
        let path = self.server.folder().join("threescore.toml");
        fs::write(&path, edit(fs::read_to_string(&path).expect("a config file")))
            .expect("a config file");
    }

    /// Those of rowgroups.
    pub fn shared_files(&self) -> Vec<PathBuf> {
        let mut files = crate::files_below(&self.server.folder().join("shared"));
        files.retain(|file| file.extension().is_some_and(|it| it == "parquet"));
        files
    }
}
