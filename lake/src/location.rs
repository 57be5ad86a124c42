//! The URLs of files and folders.

use std::fmt;

use percent_encoding::percent_decode_str;
use threescore_types::{Result, SqlError, sql_error};

const AZURE_HOSTS: [&str; 2] = [".dfs.core.windows.net", ".blob.core.windows.net"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Service {
    Local,
    S3 { bucket: String },
    Azure { account: String, container: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub(crate) service: Service,
    /// Without `.`, `..` or empty parts. They may hold wildcards.
    pub(crate) parts: Vec<String>,
    /// Whether it was written with a last slash.
    pub(crate) is_folder: bool,
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = url.trim().split_once("://") else {
            return Err(invalid(url));
        };
        let scheme = scheme.to_ascii_lowercase();
        if scheme != "file" && rest.contains('?') {
            return Err(sql_error!(InvalidParameterValue, "a location cannot have a query string")
                .hint("Give a shared access signature as the SECRET of a credential."));
        }
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (service, path) = match scheme.as_str() {
            "file" if ["", "localhost"].contains(&host) => (Some(Service::Local), path.into()),
            "s3" | "s3a" => (plain_name(host).map(|bucket| Service::S3 { bucket }), path.into()),
            "abfss" | "abfs" | "wasbs" | "wasb" => {
                let names = host.split_once('@');
                (names.and_then(|(container, host)| azure(host, container)), path.into())
            }
            "https" => {
                let (container, path) = path.split_once('/').unwrap_or((path, ""));
                (azure(host, container), percent_decode_str(path).decode_utf8_lossy())
            }
            "file" => return Err(invalid(url)),
            _ => return Err(SqlError::unsupported(format!("a location at {scheme}://"))),
        };
        let service = service.ok_or_else(|| invalid(url))?;
        Self { service, parts: Vec::new(), is_folder: true }.join(&path)
    }

    /// A path of this machine, taken literally.
    pub fn of_file(path: &std::path::Path) -> Result<Self> {
        let path = path.to_string_lossy().replace('\\', "\\\\").replace('*', "\\*");
        Self::parse(&format!("file://{path}"))
    }

    pub fn is_url(text: &str) -> bool {
        text.contains("://")
    }

    /// The bucket or container, or the top of the file system.
    pub(crate) fn root(&self) -> Self {
        Self { service: self.service.clone(), parts: Vec::new(), is_folder: true }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.service == Service::Local
    }

    /// A path below this one, which it cannot leave.
    pub fn join(&self, path: &str) -> Result<Self> {
        if Self::is_url(path) {
            return Err(sql_error!(InvalidParameterValue, "a path is expected here, not a URL")
                .detail(format!("It is taken to be below {self}.")));
        }
        let mut parts = self.parts.clone();
        for part in path.split('/').filter(|part| !["", "."].contains(part)) {
            match part {
                ".." if parts.len() > self.parts.len() => drop(parts.pop()),
                ".." => {
                    let message = format!("permission denied: \"{path}\" leads out of {self}");
                    return Err(sql_error!(InsufficientPrivilege, "{message}"));
                }
                _ => parts.push(part.to_owned()),
            }
        }
        let is_folder = path.is_empty() || path.ends_with('/');
        Ok(Self { service: self.service.clone(), parts, is_folder })
    }
}

fn plain_name(name: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._$".contains(letter);
    (!name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain))
        .then(|| name.to_owned())
}

fn azure(host: &str, container: &str) -> Option<Service> {
    let host = host.to_ascii_lowercase();
    let account = AZURE_HOSTS.iter().find_map(|suffix| host.strip_suffix(suffix))?;
    Some(Service::Azure { account: plain_name(account)?, container: plain_name(container)? })
}

fn invalid(url: &str) -> SqlError {
    let shown = url.split('?').next().unwrap_or_default();
    sql_error!(InvalidParameterValue, "\"{shown}\" is not a valid location").hint(
        "Write file:///folder/name, s3://bucket/key or \
         abfss://container@account.dfs.core.windows.net/path.",
    )
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => write!(f, "file:///"),
            Self::S3 { bucket } => write!(f, "s3://{bucket}/"),
            Self::Azure { account, container } => {
                write!(f, "abfss://{container}@{account}{}/", AZURE_HOSTS[0])
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.service, self.parts.join("/"))
    }
}
