//! Several gateways on one store and one bus, and remote workers, on paused time.

mod nodes;
pub(crate) mod workers;

use std::sync::Arc;

use cheliped::GatewayBuilder;
use cheliped::store::MemoryBus;

use crate::world::*;

async fn node(
    parts: &Parts,
    bus: &Arc<MemoryBus>,
    more: impl FnOnce(GatewayBuilder) -> GatewayBuilder,
) -> World {
    parts.clone().start_with(|builder| more(builder.bus(bus.clone()))).await
}

async fn pair(parts: &Parts, more: impl Fn(GatewayBuilder) -> GatewayBuilder) -> (World, World) {
    let bus = Arc::default();
    (node(parts, &bus, &more).await, node(parts, &bus, &more).await)
}
