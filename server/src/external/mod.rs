//! Files outside the warehouse, as SQL names them. The `lake` crate does the reading and writing;
//! this turns statements and catalog objects into what it is asked for.

mod copy_into;
mod formats;
mod options;
mod places;
mod rowset;
mod table;
mod views;

use std::sync::Arc;

use threescore_functions::Context;
use threescore_lake::Caller;
use threescore_types::Severity;

pub use self::copy_into::copy_into;
pub use self::formats::{checked, file_format, mark};
pub use self::options::Options;
pub use self::places::{Places, inline_credential, named};
pub use self::rowset::open_rowset;
pub use self::table::{definition, table_source};
pub use self::views::register_views;
use crate::environment::Viewpoint;

pub fn caller(viewpoint: &Viewpoint, functions: &Context) -> Caller {
    let (interrupt, session) = (viewpoint.session.interrupt.clone(), viewpoint.session.clone());
    let security = viewpoint.security.clone();
    Caller {
        style: functions.style.clone(),
        check_cancelled: Arc::new(move || interrupt.check()),
        notify: Arc::new(move |notice| {
            session.notify(Severity::Notice, security.screen_notice(notice))
        }),
    }
}

/// The id of the running request, with which the names of the files that it writes start.
pub fn request_name(viewpoint: &Viewpoint) -> String {
    format!("QID{}", viewpoint.session.activity.latest().map_or(0, |request| request.number))
}
