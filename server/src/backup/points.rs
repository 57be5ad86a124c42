//! Naming and finding restore points.

use std::time::Duration;

use jiff::Timestamp;
use threescore_config::RestorePoints;
use threescore_storage::{DatabaseInfo, Oid, RestorePoint, Retention, Warehouse};
use threescore_types::{Result, SqlError, sql_error};

pub fn retention(config: &RestorePoints) -> Retention {
    Retention {
        age: Duration::from_secs(config.expire_after_seconds.into()),
        count: config.expire_from_count,
        user_defined_max: config.user_defined_max,
        after_drop: Duration::from_secs(config.keep_dropped_seconds.into()),
    }
}

/// For a point that no user has named: `automatic_20270131_040000_123`, in UTC.
pub fn timed_name(prefix: &str) -> String {
    format!("{prefix}_{}", Timestamp::now().strftime("%Y%m%d_%H%M%S_%3f"))
}

pub(super) fn missing(name: &str) -> SqlError {
    sql_error!(UndefinedObject, "restore point \"{name}\" does not exist")
        .hint("See sys.restore_points.")
}

pub fn find_point(warehouse: &Warehouse, database: Oid, name: &str) -> Result<RestorePoint> {
    let mut points = warehouse.restore_points_of(database).into_iter();
    points.find(|point| point.name == name).ok_or_else(|| missing(name))
}

/// The newest point, of this name if one is given, of the databases that have the name `database`
/// or were dropped under it, and that `is_known`.
pub(super) fn newest_point(
    warehouse: &Warehouse,
    (database, name): (&str, Option<&str>),
    is_known: impl Fn(&DatabaseInfo) -> bool,
) -> Option<(DatabaseInfo, RestorePoint)> {
    let lists = warehouse.restore_points().into_iter();
    let fitting = lists.filter(|(it, _)| it.name == database && is_known(it)).filter_map(|list| {
        let mut points = list.1.into_iter();
        Some((list.0, points.rfind(|point| name.is_none_or(|name| point.name == name))?))
    });
    fitting.max_by_key(|(_, point)| point.created)
}
