use cheliped::store::MemoryBus;
use cheliped::types::FailureKind;
use cheliped::worker::ModelError;
use cheliped_testkit::{Access, Fault, FaultyStore};

use super::*;

fn counting() -> Reply {
    (1..=5).fold(Reply::default(), |reply, number| reply.say(format!("{number}é ")).pause(secs(10)))
}

const COUNTED: &str = "1é 2é 3é 4é 5é ";

/// An event in a few characters.
pub(super) fn brief(events: &[Event]) -> Vec<String> {
    let brief = |event: &Event| match &event.event {
        RunEvent::Message(message) => format!("{}: {}", message.role, message.text),
        RunEvent::Text(text) => text.clone(),
        RunEvent::TextReset => "reset".into(),
        RunEvent::ApprovalNeeded(approval) => format!("approve {}", approval.tool),
        RunEvent::CallDeferred(call) => format!("await {}", call.tool),
        RunEvent::End(ending) => format!("end {:?}", ending.outcome),
        other => panic!("{other:?}"),
    };
    events.iter().map(brief).collect()
}

fn is_second(event: &RunEvent) -> bool {
    matches!(event, RunEvent::Text(text) if text.contains('2'))
}

#[tokio::test(start_paused = true)]
async fn a_stream_resumes_from_every_cursor_on_another_node_and_stores_no_token() {
    let commits = Arc::new(Mutex::new(0));
    let counted = commits.clone();
    let mut parts = Parts::new(json!({})).script(|_| counting());
    parts.store = Arc::new(FaultyStore::new(parts.store, move |access| {
        *counted.lock() +=
            u32::from(matches!(access, Access::Commit(it) if !it.session.append.is_empty()));
        Fault::None
    }));
    let bus = Arc::new(MemoryBus::default());
    let here = App::start(parts.clone(), |builder| builder.bus(bus.clone())).await;
    let there = App::start(parts, |builder| builder.bus(bus.clone())).await;
    let run = here.chat().send("count").await.unwrap();
    let first = read_until(&mut run.events(), is_second).await;
    assert_eq!(brief(&first), ["user: count", "1é ", "2é "]);
    pass(15).await;

    let run = there.ann().run(run.id()).await.unwrap();
    let resume = async |cursor: &str| {
        brief(&read_until(&mut run.events_after(cursor).unwrap(), is_end).await)
    };
    let whole = format!("assistant: {COUNTED}");
    let resumed =
        futures::future::join_all(first.iter().map(|event| resume(event.cursor.as_str()))).await;
    for (events, missed) in resumed.iter().zip(["1é 2é 3é ", "2é 3é ", "3é "]) {
        assert_eq!(*events, [missed, "4é ", "5é ", &whole, "end Ok"]);
    }
    assert_eq!(resume(first[2].cursor.as_str()).await, [&whole, "end Ok"]);
    let all = read_until(&mut run.events(), is_end).await;
    assert_eq!(resume(all[2].cursor.as_str()).await, ["end Ok"]);
    assert_eq!(*commits.lock(), 2);
    for wrong in ["x", "0.0.0.0.0", &all[0].cursor.as_str().replacen('1', "9", 1)] {
        assert_missing(run.events_after(wrong), Missing::Cursor);
    }
}

#[tokio::test(start_paused = true)]
async fn text_that_a_crash_or_a_retry_has_replaced_is_taken_back() {
    let app = App::start(Parts::new(json!({})).script(|_| counting()), |builder| builder).await;
    let run = app.chat().send("count").await.unwrap();
    let cursor = read_until(&mut run.events(), is_second).await.pop().unwrap().cursor;
    let id = run.id().to_owned();
    drop(run);
    let app = app.crash().await;
    let mut events = app.ann().run(&id).await.unwrap().events_after(cursor.as_str()).unwrap();
    assert_eq!(brief(&read_until(&mut events, is_second).await), ["reset", "1é ", "2é "]);

    let is_first = Mutex::new(true);
    let script = move |_: &_| match std::mem::take(&mut *is_first.lock()) {
        true => {
            Reply::text("wrong").pause(secs(1)).fail(ModelError::new(FailureKind::ServerError, ""))
        }
        false => counting(),
    };
    let app = App::start(Parts::new(json!({})).script(script), |builder| builder).await;
    let events = read_until(&mut app.chat().send("count").await.unwrap().events(), is_second).await;
    assert_eq!(brief(&events), ["user: count", "wrong", "reset", "1é ", "2é "]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_has_its_own_runs_steps_and_waits_and_then_ends() {
    let app = App::new().await;
    app.chat().send("slow").await.unwrap();
    let listed = calls(json!([["wire", {}]]));
    let run = app.chat().send(listed.as_str()).await.unwrap();
    let mut events = run.events();
    let asked = read_until(&mut events, |event| matches!(event, RunEvent::ApprovalNeeded(_))).await;
    assert_eq!(brief(&asked), [&format!("user: {listed}"), "assistant: ", "approve wire"]);
    let again = run.events_after(asked[2].cursor.as_str()).unwrap().recv().await.unwrap().unwrap();
    let RunEvent::ApprovalNeeded(approval) = again.event else { panic!() };
    app.ann().approve(&approval.id, Reviewer::new("sam")).await.unwrap();
    pass(1).await;
    assert_eq!(brief(&[events.recv().await.unwrap().unwrap()]), ["await wire"]);
    assert!(run.abort().await.unwrap());
    assert_eq!(brief(&read_until(&mut events, is_end).await), ["end Aborted(Rpc)"]);
    assert_eq!(events.recv().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn an_owners_run_has_a_stream_too_and_a_shutdown_says_to_resume() {
    let app = App::start(Parts::new(json!({})).script(|_| counting()), |builder| builder).await;
    let mut events = app.gateway.send("main", "count").await.unwrap().events();
    assert_eq!(brief(&read_until(&mut events, is_second).await), ["user: count", "1é ", "2é "]);
    app.gateway.shutdown(Duration::ZERO).await;
    assert_eq!(events.recv().await.unwrap().unwrap().event, RunEvent::TextReset);
    assert!(matches!(events.recv().await, Err(Error::Stopping)));
}

#[tokio::test(start_paused = true)]
async fn a_stream_has_a_reply_in_pieces_as_a_message_and_in_its_end_and_no_more_often() {
    let pause = Duration::from_millis(200);
    let slow =
        move |_: &_| (0..100).fold(Reply::default(), |reply, _| reply.say("xyzzy ").pause(pause));
    let app = App::start(parts(json!({})).script(slow), |builder| builder).await;
    let events = read_until(&mut app.chat().send("go").await.unwrap().events(), is_end).await;
    assert_eq!(json!(events).to_string().matches("xyzzy").count(), 3 * 100);
}
