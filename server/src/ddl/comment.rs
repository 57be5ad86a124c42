//! COMMENT ON.

use threescore_storage::{Relation, Schema, Sequence, Table, View};
use threescore_syntax::{CommentTarget, RelationKind};
use threescore_types::{Result, sql_error};

use super::Editor;
use super::lookup::{column_index, wrong_kind};
use super::rename::{constraint_labels, index_labels};

impl Editor<'_> {
    pub(super) async fn comment(
        &self,
        target: &CommentTarget,
        comment: Option<String>,
    ) -> Result<()> {
        match target {
            CommentTarget::Schema(name) => {
                self.transaction().put_schema(Schema { comment, ..self.permanent_schema(name)? })
            }
            CommentTarget::Relation(kind, name) => {
                let relation = self.lock_relation(name, "relation").await?;
                self.comment_on_relation(*kind, relation, comment)
            }
            CommentTarget::Column { relation, name } => {
                let relation = self.lock_relation(relation, "relation").await?;
                let index = column_index(relation.columns(), relation.name(), name)?;
                self.edit_columns(&relation, |columns| columns[index].comment = comment)
            }
            CommentTarget::Constraint { table, name } => {
                let mut table = Table::clone(&*self.lock_table(table).await?);
                let missing = sql_error!(
                    UndefinedObject,
                    "constraint \"{name}\" for table \"{}\" does not exist",
                    table.name
                );
                *constraint_labels(&mut table, name).ok_or(missing)?.1 = comment;
                self.transaction().put_table(table).map(drop)
            }
        }
    }

    fn comment_on_relation(
        &self,
        kind: RelationKind,
        relation: Relation,
        comment: Option<String>,
    ) -> Result<()> {
        let transaction = self.transaction();
        match (kind, &relation) {
            (RelationKind::Table, Relation::Table(table)) => {
                transaction.put_table(Table { comment, ..Table::clone(table) }).map(drop)
            }
            (_, Relation::View(view)) if kind.noun() == relation.kind() => {
                transaction.put_view(View { comment, ..View::clone(view) })
            }
            (RelationKind::Sequence, Relation::Sequence(sequence)) => {
                transaction.put_sequence(Sequence { comment, ..Sequence::clone(sequence) })
            }
            (RelationKind::Index, Relation::Index { table, id, .. }) => {
                let mut table = Table::clone(table);
                let labels = index_labels(&mut table, *id);
                *labels?.1 = comment;
                transaction.put_table(table).map(drop)
            }
            _ => Err(wrong_kind(&relation, kind)),
        }
    }
}
