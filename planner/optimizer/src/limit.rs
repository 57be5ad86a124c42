//! Moves LIMIT towards the rows' source: onto its sort, which then keeps only the top rows, and
//! into whatever yields at least one row for each that it reads.

use threescore_plan::{JoinKind, Node, Plan};

pub fn push_down(plan: &mut Plan) {
    if let Node::Limit { input, offset, fetch } = &mut *plan.node {
        let (offset, fetch) = (*offset, *fetch);
        let wanted = fetch.and_then(|fetch| fetch.checked_add(offset));
        match &mut *input.node {
            // Skipped rows still have their effects.
            Node::Project { input: below, columns }
                if offset == 0 || !columns.iter().any(|(_, expr)| expr.is_volatile()) =>
            {
                *below = Node::Limit { input: below.take(), offset, fetch }.into();
                *plan = input.take();
            }
            Node::With { body, .. } => {
                *body = Node::Limit { input: body.take(), offset, fetch }.into();
                *plan = input.take();
            }
            Node::UnionAll { inputs, .. } => {
                inputs.iter_mut().for_each(|(branch, _)| cap(branch, wanted));
            }
            Node::Join(join) => {
                if matches!(join.kind, JoinKind::Left | JoinKind::Single | JoinKind::Mark { .. }) {
                    cap(&mut join.left, wanted);
                }
            }
            _ => {}
        }
    }
    plan.inputs_mut().into_iter().for_each(push_down);
}

fn cap(plan: &mut Plan, fetch: Option<u64>) {
    if fetch.is_some() {
        *plan = Node::Limit { input: plan.take(), offset: 0, fetch }.into();
    }
}
