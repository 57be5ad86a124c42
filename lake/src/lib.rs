//! Files outside the warehouse.
