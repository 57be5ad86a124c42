//! Finds the cheapest tree for a join graph.
//!
//! Up to a dozen relations, every bushy tree without cross products is considered, by dynamic
//! programming over subsets. With more, the joins with the smallest results are made greedily until
//! a dozen pieces are left. Pieces that no condition connects are crossed last, smallest first.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::graph::{Graph, Set};

const EXHAUSTIVE_PIECES_MAX: usize = 12;

// Costs for each row, in units of one probe of a hash table that fits the processor's cache.
const BUILD_COST: f64 = 2.0;
const OUTPUT_COST: f64 = 1.5;
/// For a row that is shuffled or broadcast before it can be hashed.
const MOVE_COST: f64 = 2.0;
/// For probing one table of more than `CACHED_ROWS_MAX` rows, in place of sixty small ones.
const UNCACHED_PROBE_COST: f64 = 3.0;
const CACHED_ROWS_MAX: f64 = 100_000.0;

#[derive(Clone)]
pub struct Tree {
    pub set: Set,
    pub rows: f64,
    cost: f64,
    /// The class by which the result is distributed.
    pub key: Option<usize>,
    /// The relation whose rows stream through every join, and so stay where they are.
    pub largest: usize,
    is_replicated: bool,
    neighbours: Set,
    pub sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

/// How two pieces can be joined.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Hash,
    /// Every pair is tested.
    Condition,
    Cross,
}

pub fn cheapest(graph: &Graph) -> Rc<Tree> {
    let leaves = graph.relations.iter().enumerate().map(|(index, relation)| Tree {
        set: 1 << index,
        rows: relation.rows,
        cost: 0.0,
        key: relation.key,
        largest: index,
        is_replicated: relation.is_replicated,
        neighbours: relation.neighbours,
        sides: None,
    });
    let mut pieces: Vec<Rc<Tree>> = leaves.map(Rc::new).collect();
    let mut sizes = HashMap::new();
    while pieces.len() > 1 {
        if pieces.len() <= EXHAUSTIVE_PIECES_MAX {
            pieces = join_exhaustively(graph, &pieces);
        }
        join_greedily(graph, &mut pieces, &mut sizes);
    }
    pieces.remove(0)
}

/// `None` if the join is not allowed in this order.
fn link(graph: &Graph, left: &Tree, right: &Tree) -> Option<Link> {
    if graph.attached(left.set).is_some() {
        return None;
    }
    if let Some(attachment) =
        graph.attached(right.set).and_then(|index| graph.relations[index].attachment.as_ref())
    {
        let link = if attachment.has_key { Link::Hash } else { Link::Condition };
        return (attachment.requires & !left.set == 0).then_some(link);
    }
    if left.neighbours & right.set != 0 {
        return Some(Link::Hash);
    }
    let splits = |a: Set, b: Set| a & !left.set == 0 && b & !right.set == 0;
    let between = graph.predicates.iter().filter(|predicate| {
        let reads = predicate.reads;
        reads & !(left.set | right.set) == 0 && reads & left.set != 0 && reads & right.set != 0
    });
    let links = between.map(|predicate| match predicate.operands {
        Some((a, b)) if splits(a, b) || splits(b, a) => Link::Hash,
        _ => Link::Condition,
    });
    Some(links.min().unwrap_or(Link::Cross))
}

/// The two pieces as left and right, with their link.
fn arrange<'a>(
    graph: &Graph,
    a: &'a Rc<Tree>,
    b: &'a Rc<Tree>,
) -> Option<(&'a Rc<Tree>, &'a Rc<Tree>, Link)> {
    let swap =
        graph.attached(b.set).is_none() && (graph.attached(a.set).is_some() || a.rows < b.rows);
    let (left, right) = if swap { (b, a) } else { (a, b) };
    Some((left, right, link(graph, left, right)?))
}

/// The cost of both sides and of joining them, apart from the result's rows.
fn cost(left: &Tree, right: &Tree, link: Link) -> f64 {
    let (probe, build) = if left.rows >= right.rows { (left, right) } else { (right, left) };
    let co_located = probe.key.is_some() && probe.key == build.key;
    let moving = if co_located || build.is_replicated { 0.0 } else { MOVE_COST };
    let probing = match link {
        Link::Hash if co_located || build.rows <= CACHED_ROWS_MAX => 1.0,
        Link::Hash => UNCACHED_PROBE_COST,
        Link::Condition | Link::Cross => build.rows,
    };
    left.cost + right.cost + build.rows * (BUILD_COST + moving) + probe.rows * probing
}

fn joined(left: &Rc<Tree>, right: &Rc<Tree>, link: Link, rows: f64) -> Rc<Tree> {
    let probe = if left.rows >= right.rows { left } else { right };
    Rc::new(Tree {
        set: left.set | right.set,
        rows,
        cost: cost(left, right, link) + rows * OUTPUT_COST,
        key: probe.key,
        largest: probe.largest,
        is_replicated: left.is_replicated && right.is_replicated,
        neighbours: left.neighbours | right.neighbours,
        sides: Some((left.clone(), right.clone())),
    })
}

/// The cheapest trees for the largest sets of pieces that conditions connect.
fn join_exhaustively(graph: &Graph, pieces: &[Rc<Tree>]) -> Vec<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << pieces.len()];
    for subset in 1..best.len() {
        if subset.is_power_of_two() {
            best[subset] = Some(pieces[subset.trailing_zeros() as usize].clone());
            continue;
        }
        // The lowest piece is always in the other part, so that each split is seen once.
        let rest = subset & (subset - 1);
        let parts = std::iter::successors(Some(rest), |part| {
            Some((part - 1) & rest).filter(|next| *next != 0)
        });
        let cheapest = parts
            .filter_map(|part| arrange(graph, best[subset ^ part].as_ref()?, best[part].as_ref()?))
            .filter(|(.., link)| *link != Link::Cross)
            .map(|(left, right, link)| (cost(left, right, link), left, right, link))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        best[subset] = cheapest.map(|(_, left, right, link)| {
            joined(left, right, link, graph.rows(left.set | right.set))
        });
    }
    let mut remaining = best.len() - 1;
    let mut trees = Vec::new();
    while let Some(subset) = (1..=remaining)
        .filter(|subset| subset & !remaining == 0 && best[*subset].is_some())
        .max_by_key(|subset| subset.count_ones())
    {
        trees.extend(best[subset].take());
        remaining &= !subset;
    }
    trees
}

/// Joins the two pieces whose result is smallest, by a key if any have one.
fn join_greedily(graph: &Graph, pieces: &mut Vec<Rc<Tree>>, sizes: &mut HashMap<Set, f64>) {
    let pairs =
        pieces.iter().enumerate().flat_map(|(at, a)| pieces[..at].iter().map(move |b| (b, a)));
    let candidates =
        pairs.filter_map(|(a, b)| arrange(graph, a, b)).min_set_by_key(|(.., link)| *link);
    let sized = candidates.into_iter().map(|(left, right, link)| {
        let set = left.set | right.set;
        (*sizes.entry(set).or_insert_with(|| graph.rows(set)), left, right, link)
    });
    if let Some((rows, left, right, link)) = sized.min_by(|a, b| a.0.total_cmp(&b.0)) {
        let tree = joined(left, right, link, rows);
        pieces.retain(|piece| piece.set & tree.set == 0);
        pieces.push(tree);
    }
}
