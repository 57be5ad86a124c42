//! Variance, covariance, correlation and regression of floats.
//!
//! The state holds sums of squared deviations from the mean, updated as Youngs and Cramer (1971)
//! describe. Plain sums of squares would cancel catastrophically on values that are close together.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use threescore_types::{Result, SqlType};

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use super::reducer::{Reducer, boxed, column};
use super::variance::Spread;
use crate::Input;
use crate::numeric::check_float;

/// A result, from the moments of at least one row.
type Statistic = fn(&Moments) -> Option<f64>;

const STATISTICS: [(&str, Statistic); 11] = [
    ("covar_pop", |m| Some(m.xy / m.count)),
    ("covar_samp", |m| (m.count > 1.0).then(|| m.xy / (m.count - 1.0))),
    ("corr", |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt())),
    ("regr_avgx", |m| Some(m.x / m.count)),
    ("regr_avgy", |m| Some(m.y / m.count)),
    ("regr_sxx", |m| Some(m.xx)),
    ("regr_syy", |m| Some(m.yy)),
    ("regr_sxy", |m| Some(m.xy)),
    ("regr_slope", |m| (m.xx != 0.0).then(|| m.xy / m.xx)),
    ("regr_intercept", |m| (m.xx != 0.0).then(|| (m.y - m.x * m.xy / m.xx) / m.count)),
    ("regr_r2", |m| {
        (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.xy * m.xy / (m.xx * m.yy) })
    }),
];

pub(super) fn declare(declare: &mut dyn FnMut(&str)) {
    declare("regr_count(float8, float8) -> int8");
    for (name, _) in STATISTICS {
        declare(&format!("{name}(float8, float8) -> float8"));
    }
}

pub(super) fn fold(function: &AggregateFunction) -> Option<Box<dyn Fold>> {
    let name = function.name.as_str();
    Some(boxed(match Spread::named(name) {
        Some(spread) => Wanted::Spread(spread),
        None if name == "regr_count" => Wanted::Count,
        None => Wanted::Statistic(STATISTICS.iter().find(|(own, _)| *own == name)?.1),
    }))
}

enum Wanted {
    Count,
    Spread(Spread),
    Statistic(Statistic),
}

/// `x` and `y` are sums; `xx`, `yy` and `xy` are sums of products of deviations.
#[derive(Default, Clone, Copy)]
struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

const FIELD_COUNT: usize = 6;

impl Moments {
    fn fields(&self) -> [f64; FIELD_COUNT] {
        [self.count, self.x, self.y, self.xx, self.yy, self.xy]
    }

    fn add(&mut self, x: f64, y: f64, is_pair: bool) -> Result<()> {
        let before = *self;
        (self.count, self.x, self.y) = (self.count + 1.0, self.x + x, self.y + y);
        if before.count > 0.0 {
            let (dx, dy) = (x * self.count - self.x, y * self.count - self.y);
            let pairs = self.count * before.count;
            // The two forms round differently, and PostgreSQL uses each in its place.
            let share =
                |product: f64| if is_pair { product * (1.0 / pairs) } else { product / pairs };
            self.xx += share(dx * dx);
            self.yy += share(dy * dy);
            self.xy += share(dx * dy);
        }
        for (is_finite, squares) in [(x.is_finite(), &mut self.xx), (y.is_finite(), &mut self.yy)] {
            if !is_finite {
                (*squares, self.xy) = (f64::NAN, f64::NAN);
            }
        }
        self.check_overflow(&before, x.is_finite() && y.is_finite())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        let before = *self;
        if before.count == 0.0 || other.count == 0.0 {
            *self = if before.count == 0.0 { *other } else { before };
            return Ok(());
        }
        let dx = before.x / before.count - other.x / other.count;
        let dy = before.y / before.count - other.y / other.count;
        (self.count, self.x, self.y) =
            (self.count + other.count, self.x + other.x, self.y + other.y);
        let weight = before.count * other.count / self.count;
        self.xx += other.xx + weight * dx * dx;
        self.yy += other.yy + weight * dy * dy;
        self.xy += other.xy + weight * dx * dy;
        self.check_overflow(&before, other.x.is_finite() && other.y.is_finite())
    }

    fn check_overflow(&self, before: &Self, added_finite: bool) -> Result<()> {
        let was_finite = added_finite && before.x.is_finite() && before.y.is_finite();
        self.fields().into_iter().try_for_each(|sum| check_float(sum, !was_finite, true).map(drop))
    }
}

impl Reducer for Wanted {
    type State = Moments;

    /// The arguments are y, then x. One alone serves as both.
    fn update(&self, states: &mut [Moments], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        let is_pair = !matches!(self, Self::Spread(_));
        let y = cast(&inputs[0], &DataType::Float64)?;
        let x = if is_pair { &inputs[1] } else { &y };
        let (nulls, xs, ys) =
            (NullBuffer::union(x.nulls(), y.nulls()), f64::source(x), f64::source(&y));
        rows.each(states, nulls.as_ref(), |moments, row| moments.add(xs[row], ys[row], is_pair))
    }

    fn export(&self, states: &[Moments]) -> Result<Vec<ArrayRef>> {
        let field = |index| column(states, &SqlType::Float8, |moments| Ok(moments.fields()[index]));
        (0..FIELD_COUNT).map(|index: usize| field(index)).collect()
    }

    fn merge(&self, states: &mut [Moments], partial: &[ArrayRef], rows: &Rows) -> Result<()> {
        let fields: [_; FIELD_COUNT] = std::array::from_fn(|index| f64::source(&partial[index]));
        rows.each(states, None, |moments, row| {
            let [count, x, y, xx, yy, xy] = fields.each_ref().map(|field| field[row]);
            moments.merge(&Moments { count, x, y, xx, yy, xy })
        })
    }

    fn results(&self, states: &[Moments]) -> Result<ArrayRef> {
        match self {
            Self::Count => column(states, &SqlType::Int8, |moments| Ok(moments.count as i64)),
            Self::Statistic(statistic) => column(states, &SqlType::Float8, |moments| {
                Ok(statistic(moments).filter(|_| moments.count > 0.0))
            }),
            Self::Spread(spread) => column(states, &SqlType::Float8, |moments| {
                let degrees = moments.count - f64::from(spread.lost_degrees);
                let variance = (degrees > 0.0).then(|| moments.xx / degrees);
                Ok(if spread.is_root { variance.map(f64::sqrt) } else { variance })
            }),
        }
    }
}
