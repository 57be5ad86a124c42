//! All of one database's groups and classifiers, and the values that are in effect for them.

use std::sync::Arc;

use threescore_config::{Declaration, Workload};
use threescore_storage::{Oid, WorkloadClassifier, WorkloadGroup, WorkloadSettings};
use threescore_syntax::principal_name;
use threescore_types::{Result, SqlError, bail, sql_error};

use super::{Level, WHOLE, declare};

/// The ids of what the config file declares start here, above those of the built-in ones.
const FIRST_CONFIGURED_ID: Oid = 100;

#[derive(Clone, Copy)]
enum ClassSize {
    Share(u32),
    Slots(u32),
}

struct ResourceClass {
    name: &'static str,
    size: ClassSize,
}

const fn class(name: &'static str, size: ClassSize) -> ResourceClass {
    ResourceClass { name, size }
}

/// The id of each one's group and classifier is its place here, from 1. The first is the default.
const RESOURCE_CLASSES: [ResourceClass; 12] = [
    class("smallrc", ClassSize::Share(300)),
    class("mediumrc", ClassSize::Share(1000)),
    class("largerc", ClassSize::Share(2200)),
    class("xlargerc", ClassSize::Share(7000)),
    class("staticrc10", ClassSize::Slots(1)),
    class("staticrc20", ClassSize::Slots(2)),
    class("staticrc30", ClassSize::Slots(4)),
    class("staticrc40", ClassSize::Slots(8)),
    class("staticrc50", ClassSize::Slots(16)),
    class("staticrc60", ClassSize::Slots(32)),
    class("staticrc70", ClassSize::Slots(64)),
    class("staticrc80", ClassSize::Slots(128)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    DynamicClass,
    StaticClass,
    ConfigFile,
    Statement,
}

impl Source {
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::DynamicClass | Self::StaticClass)
    }
}

/// The shares are those in effect.
pub struct Group {
    pub declared: WorkloadGroup,
    pub source: Source,
    pub min: u32,
    pub cap: u32,
    pub request_min: u32,
    pub request_max: u32,
}

pub struct Classifier {
    pub declared: WorkloadClassifier,
    pub source: Source,
    pub group: Arc<Group>,
}

pub struct Policy {
    pub database: String,
    pub level: Level,
    pub is_paused: bool,
    pub groups: Vec<Arc<Group>>,
    /// Oldest first.
    pub classifiers: Vec<Classifier>,
}

pub fn percent(share: u32) -> f64 {
    f64::from(share) * 100.0 / f64::from(WHOLE)
}

impl Policy {
    /// Fails if the declarations do not go together.
    pub fn new(database: &str, stored: &WorkloadSettings, config: &Workload) -> Result<Self> {
        let level = Level::of(stored);
        let (mut groups, mut classifiers): (Vec<_>, Vec<_>) =
            RESOURCE_CLASSES.iter().zip(1..).map(|(class, id)| class.declared(id, level)).unzip();
        for (declaration, name, id) in configured(&config.groups, database) {
            let group = declare::new_group(&name, &declaration.parameters());
            let group = group.map_err(|error| error.prefixed(&format!("group \"{name}\"")))?;
            groups.push((WorkloadGroup { id, ..group }, Source::ConfigFile));
        }
        for (declaration, name, id) in configured(&config.classifiers, database) {
            let it = declare::new_classifier(&name, &declaration.parameters());
            let it = it.map_err(|error| error.prefixed(&format!("classifier \"{name}\"")))?;
            classifiers.push((WorkloadClassifier { id, ..it }, Source::ConfigFile));
        }
        groups.extend(stored.groups.iter().map(|it| (it.clone(), Source::Statement)));
        classifiers.extend(stored.classifiers.iter().map(|it| (it.clone(), Source::Statement)));
        require_distinct("group", groups.iter().map(|(it, _)| &it.name))?;
        require_distinct("classifier", classifiers.iter().map(|(it, _)| &it.name))?;

        let groups = in_effect(groups, level)?;
        let with_group = |(declared, source): (WorkloadClassifier, _)| {
            let group = groups.iter().find(|group| group.declared.name == declared.group);
            let group = Arc::clone(group.ok_or_else(|| absent("group", &declared.group))?);
            Ok(Classifier { declared, source, group })
        };
        let classifiers = classifiers.into_iter().map(with_group).collect::<Result<_>>()?;
        Ok(Self {
            database: database.into(),
            level,
            is_paused: stored.is_paused,
            groups,
            classifiers,
        })
    }
}

impl ResourceClass {
    fn declared(
        &self,
        id: Oid,
        level: Level,
    ) -> ((WorkloadGroup, Source), (WorkloadClassifier, Source)) {
        let (request_min, source) = match self.size {
            ClassSize::Share(share) => (share, Source::DynamicClass),
            ClassSize::Slots(slots) => {
                (slots.min(level.static_slots_max) * WHOLE / level.slots, Source::StaticClass)
            }
        };
        let name = || self.name.to_owned();
        let group =
            WorkloadGroup { id, name: name(), cap: WHOLE, request_min, ..Default::default() };
        let (name, member_name) = (name(), name());
        let classifier =
            WorkloadClassifier { id, group: name.clone(), name, member_name, ..Default::default() };
        ((group, source), (classifier, source))
    }
}

fn configured<'a>(
    declarations: &'a [Declaration],
    database: &'a str,
) -> impl Iterator<Item = (&'a Declaration, String, Oid)> {
    let own = declarations.iter().filter(move |it| it.database == database);
    own.zip(FIRST_CONFIGURED_ID..).map(|(it, id)| (it, principal_name(&it.name), id))
}

fn in_effect(groups: Vec<(WorkloadGroup, Source)>, level: Level) -> Result<Vec<Arc<Group>>> {
    let declared: u32 = groups.iter().map(|(group, _)| group.min).sum();
    if declared > WHOLE {
        let total = percent(declared);
        bail!(InvalidParameterValue, "the groups would reserve {total} percent, which is over 100");
    }
    let request_min = |group: &WorkloadGroup| group.request_min.max(level.floor);
    let min = |group: &WorkloadGroup| if group.min >= request_min(group) { group.min } else { 0 };
    let reserved: u32 = groups.iter().map(|(group, _)| min(group)).sum();
    let group = |(declared, source): (WorkloadGroup, Source)| Group {
        min: min(&declared),
        cap: declared.cap.min(WHOLE - (reserved - min(&declared))),
        request_min: request_min(&declared),
        request_max: declared.request_max.unwrap_or(0).max(request_min(&declared)),
        declared,
        source,
    };
    Ok(groups.into_iter().map(group).map(Arc::new).collect())
}

fn require_distinct<'a>(kind: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    match itertools::Itertools::duplicates(names).next() {
        Some(name) => bail!(DuplicateObject, "workload {kind} \"{name}\" already exists"),
        None => Ok(()),
    }
}

pub fn absent(kind: &str, name: &str) -> SqlError {
    sql_error!(UndefinedObject, "workload {kind} \"{name}\" does not exist")
}

/// Tries the config file's groups and classifiers, also those of a database that is yet to be made.
pub fn check_declarations(
    config: &Workload,
    stored: impl Fn(&str) -> Option<WorkloadSettings>,
) -> Result<()> {
    for declaration in config.groups.iter().chain(&config.classifiers) {
        let name = &declaration.database;
        Policy::new(name, &stored(name).unwrap_or_default(), config).map_err(|error| {
            error.prefixed(&format!("the config file's workload of database \"{name}\""))
        })?;
    }
    Ok(())
}
