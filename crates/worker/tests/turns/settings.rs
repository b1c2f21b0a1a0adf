use serde_json::Value;

use super::*;

fn configured(config: Value, model: &ScriptedModel) -> Worker {
    let mut worker = Worker::default();
    worker.configure(serde_json::from_value(config).unwrap());
    worker.add_model("test", model.clone());
    worker
}

#[tokio::test]
async fn a_run_that_goes_round_in_circles_is_stopped_if_that_is_asked_for() {
    for (stops_loops, calls) in [(true, 20), (false, 30)] {
        let model = ScriptedModel::new(|_| Reply::default().call("missing", "{}"));
        let host = host(spec().stops_loops(stops_loops));
        let outcome = host.send(&configured(json!({ "maxToolRounds": 30 }), &model), "Go.").await;
        assert!(matches!(outcome.unwrap().status, TurnStatus::Failed(_)));
        assert_eq!(results(&host).len(), calls);
    }
}

#[tokio::test]
async fn a_models_own_fields_go_into_its_requests_and_another_vendors_do_not() {
    let params = json!({ "extra_body": { "a": 1, "b": 1 }, "chat_template_kwargs": { "c": 1 } });
    let general = json!({ "extraBody": { "b": 2, "d": 2 }, "serviceTier": "flex", "provider": { "only": [] } });
    let config = json!({ "params": general, "models": { "test/scripted": { "params": params } } });
    let model = ScriptedModel::new(|_| Reply::text("Done."));
    host(spec()).send(&configured(config, &model), "Hi.").await.unwrap();
    let expected = json!({ "a": 1, "b": 1, "d": 2, "chat_template_kwargs": { "c": 1 } });
    assert_eq!(Value::from(model.requests()[0].extra_body.clone()), expected);
}

#[tokio::test]
async fn the_compaction_model_writes_the_summary_and_the_turns_own_stands_in_for_it() {
    for (helper, asked) in [("test/small", "small"), ("absent/small", "scripted")] {
        let model = ScriptedModel::new(|_| Reply::text("Done."));
        let worker = configured(json!({ "compaction": { "model": helper } }), &model);
        let host = host(spec());
        for input in ["One.", "Two."] {
            host.send(&worker, input).await.unwrap();
        }
        let mut turn = host.begin(UserMessage::new("/compact"));
        turn.spec.task = Task::Compact(String::new());
        worker.run(&turn, &host, &CancellationToken::new()).await.unwrap();
        let ids = Vec::from_iter(model.requests().into_iter().map(|it| it.model.id));
        assert_eq!(ids, ["scripted", "scripted", asked]);
    }
}
