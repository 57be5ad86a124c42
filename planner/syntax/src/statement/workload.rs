//! Workload groups, classifiers, and KILL. What their parameters mean is the server's to say.

/// `(name = value ...)`, with the names in capitals. None is repeated.
pub type WorkloadParameters = Vec<(String, String)>;

#[derive(Debug, Clone)]
pub enum WorkloadStatement {
    CreateGroup(String, WorkloadParameters),
    AlterGroup(String, WorkloadParameters),
    DropGroup(String),
    CreateClassifier(String, WorkloadParameters),
    DropClassifier(String),
    /// With the id of a session or of a request.
    Kill(String),
}

impl WorkloadStatement {
    pub fn command(&self) -> &'static str {
        match self {
            Self::CreateGroup(..) => "CREATE WORKLOAD GROUP",
            Self::AlterGroup(..) => "ALTER WORKLOAD GROUP",
            Self::DropGroup(_) => "DROP WORKLOAD GROUP",
            Self::CreateClassifier(..) => "CREATE WORKLOAD CLASSIFIER",
            Self::DropClassifier(_) => "DROP WORKLOAD CLASSIFIER",
            Self::Kill(_) => "KILL",
        }
    }
}
