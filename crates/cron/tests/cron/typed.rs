//! Payloads of the application's own type.

use std::collections::BTreeMap;

use cheliped_cron::{
    CronAddParams, CronCustom, CronError, CronPatch, CronPayload, CronPayloadPatch,
    CronUpdateParams, PayloadError, Report, Scheduler, schedule, typed_runner,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::world::*;

#[derive(Serialize, Deserialize)]
enum Chore {
    Water { litres: u32 },
}

fn start(world: &World) -> Scheduler {
    let runner = typed_runner(|_, Chore::Water { litres }| async move {
        Report::ok().summary(format!("{litres} l"))
    });
    Scheduler::builder(world.records.clone(), runner).clock(world.clock.clone()).start()
}

fn hourly(value: &impl Serialize) -> CronAddParams {
    CronAddParams::new("chore", schedule::every(HOUR), CronPayload::custom(value).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_payload_survives_a_restart_and_can_be_replaced() {
    let world = World::new();
    let added = start(&world).add(hourly(&Chore::Water { litres: 2 })).await.unwrap();
    assert_eq!(added.delivery, None);

    let scheduler = start(&world);
    pass(HOUR).await;
    let more = CronCustom::encode(&Chore::Water { litres: 3 }).unwrap();
    let patch = CronPatch::new().payload(CronPayloadPatch::Custom(more));
    scheduler.update(CronUpdateParams::new(&added.id, patch)).await.unwrap();
    pass(HOUR).await;

    let runs = history(&scheduler, &added.id).await;
    assert_eq!(runs.into_iter().filter_map(|run| run.summary).collect::<Vec<_>>(), ["2 l", "3 l"]);
}

#[tokio::test(start_paused = true)]
async fn a_payload_of_another_type_is_refused_or_fails_its_run() {
    let world = World::new();
    let stored = world.node().start().add(hourly(&"sweep")).await.unwrap();
    let scheduler = start(&world);
    for params in [hourly(&"sweep"), job(json!({}))] {
        assert!(matches!(scheduler.add(params).await, Err(CronError::Invalid(_))));
    }
    pass(HOUR).await;
    assert_eq!(statuses(&scheduler, &stored.id).await, ["error"]);
}

#[test]
fn a_value_without_a_json_form_is_an_error() {
    let pairs_as_keys = BTreeMap::from([((1, 2), 3)]);
    assert!(matches!(CronPayload::custom(&pairs_as_keys), Err(PayloadError::Encode(_))));
}
