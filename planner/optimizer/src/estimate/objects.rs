//! Brings statistics objects to bear: histograms on a scan's filters, and densities on columns that
//! are filtered, joined or grouped together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use threescore_plan::{ColumnId, ColumnSet, Expr, Node, Plan, Scan, ScanColumn};
use threescore_storage::{ColumnNumber, Statistics, Table, ValueTest};
use threescore_types::Result;

use super::Estimator;
use super::histogram::Histogram;
use super::selectivity::Narrowed;
use super::value_tests::{implies, tested_column, value_test};
use crate::construct::split_equality;

/// Once a table has grown this many times over, its old statistics say less than none.
const GROWTH_MAX: f64 = 4.0;

pub trait StatisticsSource {
    /// A table's objects. It may first build some for the columns that the query compares.
    fn statistics(&self, table: &Table, compared: &[ColumnNumber]) -> Result<Vec<Arc<Statistics>>>;
}

pub struct NoStatistics;

impl StatisticsSource for NoStatistics {
    fn statistics(&self, _: &Table, _: &[ColumnNumber]) -> Result<Vec<Arc<Statistics>>> {
        Ok(Vec::new())
    }
}

/// The objects of one plan's scans.
#[derive(Default)]
pub struct Objects {
    by_scan: Vec<Vec<Arc<Statistics>>>,
    /// For each column that a scan reads: the scan's place above, and the column's number.
    sources: HashMap<ColumnId, (usize, ColumnNumber)>,
}

impl Objects {
    pub fn gather(plan: &Plan, source: &dyn StatisticsSource) -> Result<Self> {
        let (mut objects, mut scans) = (Self::default(), Vec::new());
        objects.survey(plan, &mut scans);
        for (table, compared) in scans {
            objects.by_scan.push(source.statistics(table, &compared)?);
        }
        Ok(objects)
    }

    /// Lists each scan's table with the columns that filters and joins read.
    fn survey<'a>(&mut self, plan: &'a Plan, scans: &mut Vec<(&'a Table, Vec<ColumnNumber>)>) {
        plan.inputs().into_iter().for_each(|input| self.survey(input, scans));
        let predicates = match &*plan.node {
            Node::Scan(scan) => {
                for (id, source) in &scan.columns {
                    if let ScanColumn::Stored(index) = source {
                        self.sources.insert(*id, (scans.len(), scan.table.columns[*index].id));
                    }
                }
                scans.push((&scan.table, Vec::new()));
                &scan.filters
            }
            Node::Filter { predicates, .. } => predicates,
            Node::Join(join) => &join.conditions,
            _ => return,
        };
        let mut pending: Vec<&Expr> = predicates.iter().collect();
        while let Some(expr) = pending.pop() {
            if let Some((scan, column)) = expr.as_column().and_then(|id| self.sources.get(&id))
                && !scans[*scan].1.contains(column)
            {
                scans[*scan].1.push(*column);
            }
            expr.for_each_child(|child| pending.push(child));
        }
    }

    /// Caps a count of the combinations of these keys.
    pub fn at_most<'a>(&self, count: f64, keys: impl Iterator<Item = &'a Expr>) -> f64 {
        let columns: Option<Vec<_>> = keys.map(tested_column).collect();
        columns.and_then(|it| self.combinations(&it)).map_or(count, |known| known.min(count))
    }

    /// The values of a join key of several columns, if both sides have a density for it.
    pub fn join_keys(&self, conditions: &[Expr], right: &ColumnSet) -> Option<f64> {
        let [_, _, ..] = conditions else { return None };
        let keys = conditions.iter().filter_map(|condition| split_equality(condition, right));
        let columns = keys.map(|(a, b)| tested_column(a).zip(tested_column(b)));
        let (a, b): (Vec<_>, Vec<_>) = columns.collect::<Option<_>>()?;
        Some(self.combinations(&a)?.max(self.combinations(&b)?))
    }

    /// How many combinations these columns of one scan have, if an object has just them in front.
    fn combinations(&self, columns: &[ColumnId]) -> Option<f64> {
        let [first, _, ..] = columns else { return None };
        let scan = self.sources.get(first)?.0;
        let number = |id| self.sources.get(id).filter(|it| it.0 == scan).map(|it| it.1);
        let numbers: Vec<_> = columns.iter().map(number).collect::<Option<_>>()?;
        let mut whole = self.by_scan[scan].iter().filter(|it| it.conditions.is_empty());
        whole.find_map(|object| {
            let prefix = object.columns.get(..numbers.len())?;
            let distinct = object.findings.prefixes.get(numbers.len() - 1)?.distinct;
            prefix.iter().all(|(id, _)| numbers.contains(id)).then_some(distinct)
        })
    }
}

/// The tests of one column, and the filters that they stand for.
struct Tested<'a> {
    id: ColumnId,
    tests: Vec<ValueTest>,
    filters: Vec<&'a Expr>,
}

type TestedColumns<'a> = BTreeMap<ColumnNumber, Tested<'a>>;

impl Estimator<'_> {
    /// The share of rows that a scan's filters keep, if objects know more of it than formulas.
    pub(super) fn share_by_objects(&self, scan: &Scan, rows: f64) -> Option<f64> {
        let place = scan.columns.iter().find_map(|(id, _)| self.objects.sources.get(id))?.0;
        let objects = self.objects.by_scan[place].iter().map(|it| &**it).filter(|it| {
            it.findings.rows_sampled > 0 && rows <= GROWTH_MAX * it.findings.table_rows as f64
        });
        let (mut tested, others) = self.sort_filters(scan);
        let (whole, filtered): (Vec<_>, Vec<_>) = objects.partition(|it| it.conditions.is_empty());
        let mut shares = BTreeMap::new();
        let within = filtered.into_iter().filter(|object| falls_inside(&tested, object));
        let narrowest = within.min_by(|a, b| a.findings.rows.total_cmp(&b.findings.rows));
        let mut share = narrowest.map_or(1.0, |it| self.share_inside(it, &mut tested, rows));
        for (number, column) in &tested {
            let leading = whole.iter().filter(|object| object.columns[0].0 == *number);
            let newest = leading.max_by_key(|object| object.findings.updated);
            let known = newest.and_then(|object| self.share_of_first(object, column, rows));
            shares.insert(column.id, known.ok_or(&column.filters));
        }
        if narrowest.is_none() && shares.values().all(Result::is_err) {
            return None;
        }
        let guess = |filters: &[&Expr]| {
            let filters: Vec<Expr> = filters.iter().copied().cloned().collect();
            self.narrow_all(&filters, &mut Narrowed::new())
        };
        let mut shares: BTreeMap<_, _> =
            shares.into_iter().map(|(id, it)| (id, it.unwrap_or_else(|it| guess(it)))).collect();
        share *= self.share_of_combination(&tested, &mut shares);
        Some(share * shares.values().product::<f64>() * guess(&others))
    }

    fn sort_filters<'a>(&self, scan: &'a Scan) -> (TestedColumns<'a>, Vec<&'a Expr>) {
        let (mut tested, mut others) = (TestedColumns::new(), Vec::new());
        for filter in &scan.filters {
            let test = value_test(filter);
            match test.and_then(|(id, test)| Some((id, self.objects.sources.get(&id)?.1, test))) {
                Some((id, number, test)) => {
                    let empty = || Tested { id, tests: Vec::new(), filters: Vec::new() };
                    let column = tested.entry(number).or_insert_with(empty);
                    column.tests.push(test);
                    column.filters.push(filter);
                }
                None => others.push(filter),
            }
        }
        (tested, others)
    }

    fn share_of_first(&self, object: &Statistics, column: &Tested, rows: f64) -> Option<f64> {
        let ty = &object.columns[0].1;
        let is_own_key = threescore_functions::comparison_key(ty).is_ok_and(|key| key.is_none());
        if !is_own_key && !ty.is_float() {
            return None;
        }
        let mut profile = self.profile_of(&Expr::Column(column.id));
        profile.range = profile.range.filter(|_| object.conditions.is_empty());
        Histogram::new(&object.findings, ty, profile, rows).share(&Vec::from_iter(&column.tests))
    }

    /// The share that a filtered object accounts for. Takes out the tests that it has used.
    fn share_inside(&self, object: &Statistics, tested: &mut TestedColumns, rows: f64) -> f64 {
        let first = object.columns[0].0;
        let is_spent = |number: ColumnNumber, test: &ValueTest| {
            object.conditions.iter().any(|it| it.column == number && implies(&it.test, test))
        };
        let is_exact = object
            .conditions
            .iter()
            .filter(|it| it.column != first)
            .all(|it| tested[&it.column].tests.iter().all(|test| is_spent(it.column, test)));
        let Some(of_first) =
            tested.get(&first).and_then(|it| self.share_of_first(object, it, rows))
        else {
            return 1.0;
        };
        tested.remove(&first);
        // Tests narrower than the filter keep their own shares, which include the filter's.
        if !is_exact {
            return of_first;
        }
        object.conditions.iter().for_each(|it| drop(tested.remove(&it.column)));
        of_first * object.findings.rows / object.findings.table_rows as f64
    }

    /// Columns that must each equal one value keep at least the share of one combination, and no
    /// more than any of them alone. Takes their shares out if a density says so.
    fn share_of_combination(
        &self,
        tested: &TestedColumns,
        shares: &mut BTreeMap<ColumnId, f64>,
    ) -> f64 {
        let is_fixed =
            |it: &&Tested| matches!(&it.tests[..], [ValueTest::Among(it)] if it.len() == 1);
        let fixed: Vec<_> = tested.values().filter(is_fixed).map(|column| column.id).collect();
        let Some(combinations) = self.objects.combinations(&fixed) else { return 1.0 };
        let each: Vec<f64> = fixed.iter().filter_map(|id| shares.remove(id)).collect();
        let least = each.iter().copied().fold(1.0, f64::min);
        each.iter().product::<f64>().max(combinations.recip()).min(least)
    }
}

fn falls_inside(tested: &TestedColumns, object: &Statistics) -> bool {
    tested.contains_key(&object.columns[0].0)
        && object.conditions.iter().all(|condition| {
            let mut tests = tested.get(&condition.column).into_iter().flat_map(|it| &it.tests);
            tests.any(|test| implies(test, &condition.test))
        })
}
