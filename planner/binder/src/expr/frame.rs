//! Window frames.

use threescore_functions::{Coercion, can_cast};
use threescore_plan::{CompareOp, Expr, Frame, FrameBound, FrameExclude, FrameUnits, SortKey};
use threescore_syntax::ast::{self, WindowFrameBound, WindowFrameUnits};
use threescore_syntax::dialect::Exclusion;
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use crate::binder::{Binder, Clause};
use crate::coerce::{Operand, type_name};
use crate::position::first_span;

/// A window's ORDER BY: each value with its key.
type Order<'a> = [(&'a Expr, &'a SortKey)];

pub(super) fn default_frame() -> Frame {
    Frame {
        units: FrameUnits::Range,
        start: FrameBound::Unbounded,
        end: FrameBound::CurrentRow,
        exclude: FrameExclude::NoOthers,
    }
}

impl Binder<'_> {
    pub(super) fn bind_frame(
        &mut self,
        frame: &ast::WindowFrame,
        exclusion: Exclusion,
        order: &Order,
    ) -> Result<Frame> {
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        check_bounds(&frame.start_bound, end)?;
        let units = match frame.units {
            WindowFrameUnits::Rows => FrameUnits::Rows,
            WindowFrameUnits::Range => FrameUnits::Range,
            WindowFrameUnits::Groups if order.is_empty() => {
                bail!(WindowingError, "GROUPS mode requires an ORDER BY clause")
            }
            WindowFrameUnits::Groups => FrameUnits::Groups,
        };
        Ok(Frame {
            units,
            start: self.bind_bound(&frame.start_bound, "starting", units, order)?,
            end: self.bind_bound(end, "ending", units, order)?,
            exclude: match exclusion {
                Exclusion::NoOthers => FrameExclude::NoOthers,
                Exclusion::CurrentRow => FrameExclude::CurrentRow,
                Exclusion::Group => FrameExclude::Group,
                Exclusion::Ties => FrameExclude::Ties,
            },
        })
    }

    fn bind_bound(
        &mut self,
        bound: &WindowFrameBound,
        which: &str,
        units: FrameUnits,
        order: &Order,
    ) -> Result<FrameBound> {
        let (offset, preceding) = match bound {
            WindowFrameBound::CurrentRow => return Ok(FrameBound::CurrentRow),
            WindowFrameBound::Preceding(Some(offset)) => (&**offset, true),
            WindowFrameBound::Following(Some(offset)) => (&**offset, false),
            _ => return Ok(FrameBound::Unbounded),
        };
        // sqlparser takes any quoted offset for an interval.
        let offset = match offset {
            ast::Expr::Interval(interval) if interval.leading_field.is_none() => &interval.value,
            other => other,
        };
        let keyword = format!("{units:?}").to_uppercase();
        let references = self.level().references;
        let offset =
            Operand { expr: self.bind_in(Clause::WindowFrame, offset)?, span: first_span(offset) };
        if self.level().references != references {
            bail!(InvalidColumnReference, "argument of {keyword} must not contain variables");
        }
        if units == FrameUnits::Range {
            return self.range_bound(offset, preceding, which, order);
        }
        let offset = self.require(offset, &SqlType::Int8, &keyword)?;
        match self.offset_value(&offset, which)? {
            Some(Value::Int(..0)) => {
                bail!(InvalidPrecedingOrFollowingSize, "frame {which} offset must not be negative")
            }
            Some(Value::Int(count)) => {
                Ok(FrameBound::Offset(if preceding { -count } else { count }))
            }
            _ => Ok(FrameBound::CurrentRow),
        }
    }

    /// `None` while describing a statement whose offset is a parameter.
    fn offset_value(&self, offset: &Expr, which: &str) -> Result<Option<Value>> {
        match self.evaluate(offset)? {
            Some(Value::Null) => {
                bail!(NullValueNotAllowed, "frame {which} offset must not be null")
            }
            None if !offset.columns().iter().any(|id| self.parameter_numbers.contains_key(id)) => {
                Err(SqlError::unsupported("a frame offset that is not a constant"))
            }
            value => Ok(value),
        }
    }

    fn range_bound(
        &mut self,
        offset: Operand,
        preceding: bool,
        which: &str,
        order: &Order,
    ) -> Result<FrameBound> {
        let [(value, key)] = order else {
            bail!(
                WindowingError,
                "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
            );
        };
        let ty = self.ty(value);
        let (wide, offset_type) = range_types(&ty).ok_or_else(|| no_range(&ty, None))?;
        let mut distance =
            self.settle_like(offset.expr, &offset_type).map_err(self.at(offset.span))?;
        if !can_cast(&self.ty(&distance), &offset_type, Coercion::Implicit) {
            return Err(no_range(&ty, Some(&self.ty(&distance))).at(self.position(offset.span)));
        }
        if let Some(constant) = self.offset_value(&distance, which)? {
            distance = Expr::Constant(constant, self.ty(&distance));
            self.check_not_negative(distance.clone())?;
        }
        let value = Operand::new(self.explicit_cast((*value).clone(), &wide)?);
        let symbol = if preceding == key.descending { "+" } else { "-" };
        let edge = self.operator(symbol, vec![value.clone(), Operand::new(distance)])?;
        let (key, edge) = self.comparable("<", value, Operand::new(edge))?;
        Ok(FrameBound::Value { key, edge })
    }

    fn check_not_negative(&mut self, distance: Expr) -> Result<()> {
        let zero = Operand::new(Expr::Constant(Value::Text("0".to_owned()), SqlType::Unknown));
        if let (Expr::Constant(distance, _), Expr::Constant(zero, _)) =
            self.comparable(CompareOp::Lt.symbol(), Operand::new(distance), zero)?
            && distance.compare(&zero).is_lt()
        {
            bail!(
                InvalidPrecedingOrFollowingSize,
                "invalid preceding or following size in window function"
            );
        }
        Ok(())
    }
}

/// The type in which a frame's edge neither overflows nor wraps, and the type of its offset.
fn range_types(ordered: &SqlType) -> Option<(SqlType, SqlType)> {
    Some(match ordered {
        SqlType::Int2 | SqlType::Int4 => (SqlType::Int8, SqlType::Int8),
        SqlType::Int8 => (SqlType::Numeric(None), SqlType::Int8),
        SqlType::Numeric(_) => (ordered.clone(), SqlType::Numeric(None)),
        SqlType::Float4 | SqlType::Float8 => (SqlType::Float8, SqlType::Float8),
        SqlType::Date | SqlType::Timestamp(_) => (SqlType::Timestamp(None), SqlType::Interval),
        SqlType::TimestampTz(_) => (SqlType::TimestampTz(None), SqlType::Interval),
        SqlType::Time(_) | SqlType::Interval => (SqlType::Interval, SqlType::Interval),
        _ => return None,
    })
}

fn no_range(ordered: &SqlType, offset: Option<&SqlType>) -> SqlError {
    let offset = offset.map(|ty| format!(" and offset type {}", type_name(ty))).unwrap_or_default();
    sql_error!(
        FeatureNotSupported,
        "RANGE with offset PRECEDING/FOLLOWING is not supported for column type {}{offset}",
        type_name(ordered)
    )
}

fn check_bounds(start: &WindowFrameBound, end: &WindowFrameBound) -> Result<()> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let problem = match (start, end) {
        (Following(None), _) => "frame start cannot be UNBOUNDED FOLLOWING",
        (_, Preceding(None)) => "frame end cannot be UNBOUNDED PRECEDING",
        (CurrentRow, Preceding(_)) => "frame starting from current row cannot have preceding rows",
        (Following(_), Preceding(_) | CurrentRow) => {
            "frame starting from following row cannot have preceding rows"
        }
        _ => return Ok(()),
    };
    bail!(WindowingError, "{problem}")
}
