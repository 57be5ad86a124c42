//! The Rust values that a system view's column can be given.

use std::borrow::Cow;
use std::sync::Arc;

use threescore_types::Value;

pub const NULL: Value = Value::Null;

/// `None` is NULL, a vector is an array, and a timestamp is microseconds since 1970.
pub trait Cell {
    fn value(&self) -> Value;
}

macro_rules! cells {
    ($($ty:ty),+ => |$cell:ident| $value:expr) => {$(
        impl Cell for $ty {
            fn value(&self) -> Value {
                let $cell = self;
                $value
            }
        }
    )+};
}

cells!(Value => |value| value.clone());
cells!(bool => |truth| Value::Bool(*truth));
cells!(u8, i16, u16, i32, u32 => |number| Value::Int(i64::from(*number)));
cells!(i64 => |number| Value::Int(*number));
cells!(u64, usize => |number| Value::Int(i64::try_from(*number).unwrap_or(i64::MAX)));
cells!(f64 => |number| Value::Float(*number));
cells!(char, str, String, Cow<'_, str> => |text| Value::Text(text.to_string()));

impl<T: Cell + ?Sized> Cell for &T {
    fn value(&self) -> Value {
        T::value(self)
    }
}

impl<T: Cell + ?Sized> Cell for Arc<T> {
    fn value(&self) -> Value {
        T::value(self)
    }
}

impl<T: Cell> Cell for Option<T> {
    fn value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl<T: Cell> Cell for [T] {
    fn value(&self) -> Value {
        Value::List(self.iter().map(T::value).collect())
    }
}

impl<T: Cell> Cell for Vec<T> {
    fn value(&self) -> Value {
        self[..].value()
    }
}
