//! Every test of the running server, in one binary so that it links once.
//!
//! What can be said in SQL is said in `sql/`: `sql/postgres/` holds for PostgreSQL too, and
//! `sql/warehouse/` only here. The modules below need more than one connection, or the process.

mod advisor;
mod backup;
mod clients;
mod cluster;
mod commands;
mod concurrency;
mod copy;
mod differential;
mod dump;
mod faults;
mod frozen;
mod interruption;
mod lake;
mod lifecycle;
mod limits;
mod login;
mod manual;
mod materialized_views;
mod physical;
mod protocol;
mod result_cache;
mod security;
mod sql;
mod sql_client;
mod statistics;
mod tls;
mod tsql;
mod workload;
