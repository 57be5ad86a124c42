//! The catalogs of what PostgreSQL has and Threescore does not, such as triggers and extensions.
//!
//! Clients read them all the same. `absent.txt` has a paragraph for each: its name, its OID, and
//! its columns.

use super::{SystemView, Views};

pub fn register_views(views: &mut Views) {
    for paragraph in include_str!("absent.txt").split("\n\n") {
        views.add(declared(paragraph).expect("absent.txt is well formed"));
    }
}

fn declared(paragraph: &'static str) -> Option<SystemView> {
    let (heading, columns) = paragraph.split_once('\n')?;
    let (name, oid) = heading.split_once(' ')?;
    let columns = columns.split(',').map(|column| {
        let (name, ty) = column.trim().split_once(' ')?;
        Some((name, ty, &[][..]))
    });
    let columns = columns.collect::<Option<Vec<_>>>()?;
    Some(SystemView::new(name, oid.parse().ok()?, &columns, |_, _| Ok(())))
}
