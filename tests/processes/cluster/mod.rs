//! Several gateways and workers on PostgreSQL.

mod audit;
mod rig;
mod storm;
mod throughput;
