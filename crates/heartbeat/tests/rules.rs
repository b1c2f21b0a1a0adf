//! The heartbeat's rules, without a gateway.
#![cfg(test)]

use std::time::Duration;

use cheliped_delivery::DeliveryState;
use cheliped_heartbeat::*;
use cheliped_sessions::SessionKey;
use cheliped_types::{ReplyPayload, Route, Timestamp};
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_millis(1_767_225_600_000 + seconds * 1000)
}

fn main_session() -> SessionKey {
    "agent:main:main".parse().unwrap()
}

fn brief(verdict: &Verdict) -> String {
    let said = |alert: &Alert| {
        format!("{:?}{}", alert.payload.text, if alert.is_silent { " silent" } else { "" })
    };
    match verdict {
        Verdict::Ack(ack) => {
            format!("{}{}", ack.status, if ack.is_silent { " silent" } else { "" })
        }
        Verdict::Alert(alert) => format!("alert {}", said(alert)),
        Verdict::Failure(failure) => format!(
            "{} {:?} {:?}",
            failure.reason,
            failure.preview,
            failure.alert.as_ref().map(|it| it.payload.text.len())
        ),
        other => panic!("{other:?}"),
    }
}

#[test]
fn classify_follows_its_table() {
    let respond = |notify: bool| json!({ "outcome": "done", "notify": notify, "summary": "sum", "notificationText": "note" });
    let long = "x".repeat(301);
    let cases = [
        ("", json!({}), "ok-empty".to_owned()),
        ("NO_REPLY", json!({}), "ok-empty".into()),
        ("**HEARTBEAT_OK**!", json!({}), "ok-empty".into()),
        ("<b>HEARTBEAT_OK</b> all fine", json!({}), "ok-token".into()),
        ("Nothing new. HEARTBEAT_OK", json!({}), "ok-token".into()),
        ("HEARTBEAT_OK fine", json!({ "ackMaxChars": 3 }), r#"alert "fine""#.into()),
        ("[Bot] HEARTBEAT_OK fine", json!({ "prefix": "[Bot]" }), "ok-token".into()),
        (&format!("HEARTBEAT_OK {long}"), json!({}), format!("alert {long:?}")),
        (
            "I never say HEARTBEAT_OK in vain",
            json!({}),
            r#"alert "I never say HEARTBEAT_OK in vain""#.into(),
        ),
        ("Disk full\nNotify = FALSE", json!({}), r#"alert "Disk full" silent"#.into()),
        ("notify=false", json!({}), "ok-token silent".into()),
        // A response outranks the text.
        ("Disk full", json!({ "response": respond(false) }), "ok-token".into()),
        (
            "NO_REPLY",
            json!({ "response": respond(true), "isToolOnly": true }),
            r#"alert "note""#.into(),
        ),
        // Private text stays private, unless a command's result was asked for.
        ("Thinking aloud", json!({ "isToolOnly": true }), "ok-token silent".into()),
        ("Built", json!({ "isToolOnly": true, "relaysExec": true }), r#"alert "Built""#.into()),
        ("Built. HEARTBEAT_OK", json!({ "relaysExec": true }), r#"alert "Built.""#.into()),
        ("HEARTBEAT_OK", json!({ "relaysExec": true }), "ok-empty".into()),
        // A failed tool is never all clear.
        ("", json!({ "failedTool": "write" }), r#"agent-tool-failure "write" None"#.into()),
        (
            "HEARTBEAT_OK",
            json!({ "failedTool": "write", "response": respond(false) }),
            r#"agent-tool-failure "sum" None"#.into(),
        ),
        (
            "Cannot save",
            json!({ "failedTool": "write", "response": respond(true) }),
            r#"agent-tool-failure "Cannot save" Some(11)"#.into(),
        ),
        (
            "",
            json!({ "failedTool": "write", "response": respond(true) }),
            r#"agent-tool-failure "note" Some(4)"#.into(),
        ),
    ];
    for (text, more, expected) in cases {
        let answer = from::<Answer>(more).reply(ReplyPayload::new(text));
        assert_eq!(brief(&classify(&answer)), expected, "{answer:?}");
    }
    assert!(
        brief(&classify(&Answer::new().has_run_failed(true)))
            .starts_with("agent-runner-failure \"A background check failed")
    );
    let picture = json!({ "reply": { "text": "HEARTBEAT_OK", "media": [{ "url": "https://example.com/a.png" }] } });
    assert_eq!(brief(&classify(&from(picture))), r#"alert """#);
}

/// One beat at `seconds` that says `text`, whose message comes to `fate`.
fn beat(
    schedule: &mut Schedule,
    seconds: i64,
    text: &str,
    context: Value,
    fate: DeliveryState,
) -> (Option<String>, Conclusion) {
    let beat = Beat::new(Wake::new(main_session(), Cause::Tick, at(seconds)), at(seconds))
        .route(Route::new("chat").to("ada"));
    let beat = beat.is_default_route(context.get("default").is_some());
    schedule.start(beat.clone());
    let buttons = text.ends_with('?').then(|| cheliped_types::Button::new("Yes", "yes"));
    let plan = finalize(
        classify(&Answer::new().reply(ReplyPayload::new(text).buttons(Vec::from_iter(buttons)))),
        &beat,
        schedule,
        &from(context),
    );
    let sent = plan.message.clone().map(|alert| alert.payload.text);
    let conclusion = plan.conclude(sent.as_ref().map(|_| fate), at(seconds + 1));
    schedule.finish(&conclusion, at(seconds + 1));
    (sent, conclusion)
}

#[test]
fn an_alert_is_a_duplicate_for_a_day_after_it_was_sent() {
    let mut schedule = Schedule::default();
    let mut is_sent =
        |seconds, text, fate| beat(&mut schedule, seconds, text, json!({}), fate).0.is_some();
    assert!(is_sent(0, "Disk full", DeliveryState::Failed));
    assert!(is_sent(10, "Disk full", DeliveryState::Sent));
    assert!(!is_sent(86_409, " Disk full\n", DeliveryState::Sent));
    assert!(is_sent(86_410, "Disk full", DeliveryState::Sent));
    // The clock has gone back, so the record proves nothing.
    assert!(is_sent(80_000, "Disk full", DeliveryState::Sent));
    assert!(is_sent(80_001, "Disk fuller", DeliveryState::Sent));
    // A question has buttons, and is asked again.
    assert!((80_002..80_004).all(|seconds| is_sent(seconds, "Clean up?", DeliveryState::Sent)));
}

#[test]
fn only_the_first_alert_on_the_default_route_explains_itself() {
    let mut schedule = Schedule::default();
    let mut say =
        |text| beat(&mut schedule, 0, text, json!({ "default": true }), DeliveryState::Sent);
    let (first, conclusion) = say("Disk full");
    assert!(
        first.as_ref().is_some_and(
            |text| text.contains("heartbeat.target") && text.ends_with("\n\nDisk full")
        )
    );
    assert_eq!((conclusion.event.preview, conclusion.said.as_deref()), (first, Some("Disk full")));
    assert_eq!([say("Disk full").0, say("Fan loud").0], [None, Some("Fan loud".into())]);
}

#[test]
fn events_are_consumed_only_once_they_are_dealt_with() {
    use DeliveryState::{Failed, Sent, Suppressed, Unknown};
    let shows = |flags: Value| json!({ "visibility": flags });
    let cases = [
        ("NO_REPLY", json!({}), Sent, None, "ok-empty interval ok silent", true),
        (
            "HEARTBEAT_OK",
            shows(json!({ "showOk": true })),
            Sent,
            Some("HEARTBEAT_OK"),
            "ok-empty interval ok",
            true,
        ),
        (
            "HEARTBEAT_OK",
            shows(json!({ "showOk": true })),
            Failed,
            Some("HEARTBEAT_OK"),
            "ok-empty interval ok silent",
            true,
        ),
        ("NO_REPLY", json!({ "hasMessaged": true }), Sent, None, "sent alert", true),
        (
            "NO_REPLY",
            json!({ "hasStartedWork": true }),
            Sent,
            None,
            "skipped background-work",
            true,
        ),
        ("Fire", shows(json!({ "useIndicator": false })), Sent, Some("Fire"), "sent", true),
        (
            "Fire",
            shows(json!({ "showAlerts": false })),
            Sent,
            None,
            "skipped alerts-disabled alert",
            true,
        ),
        ("Fire", json!({ "isChannelDown": true }), Sent, None, "skipped channel-not-ready", false),
        ("Fire", json!({}), Failed, Some("Fire"), "failed delivery-failed error", false),
        ("Fire", json!({}), DeliveryState::Pending, Some("Fire"), "skipped queued", true),
        ("Fire", json!({}), Unknown, Some("Fire"), "failed delivery-failed error", false),
        ("Fire", json!({}), Suppressed, Some("Fire"), "skipped suppressed", false),
    ];
    for (text, context, fate, message, report, consumes) in cases {
        let (sent, Conclusion { event, consumes: has_consumed, .. }) =
            beat(&mut Schedule::default(), 0, text, context, fate);
        let words = [
            Some(event.status.as_str()),
            event.reason.as_deref(),
            event.indicator_type.map(|it| it.as_str()),
            (event.silent == Some(true)).then_some("silent"),
        ];
        assert_eq!(
            (
                sent.as_deref(),
                words.into_iter().flatten().collect::<Vec<_>>().join(" ").as_str(),
                has_consumed
            ),
            (message, report, consumes)
        );
    }
}

#[test]
fn active_hours_follow_their_zone() {
    let tokyo = TimeZone::get("Asia/Tokyo").unwrap();
    let active_at = |hours: Value| {
        let config: HeartbeatConfig = from(json!({ "activeHours": hours }));
        Vec::from_iter(
            (0..24).filter(|hour| config.is_active(at(hour * 3600), &tokyo, &TimeZone::UTC)),
        )
    };
    assert_eq!(
        active_at(json!({ "start": "22:00", "end": "02:00", "timezone": "local" })),
        [0, 1, 22, 23]
    );
    assert_eq!(
        active_at(json!({ "start": "22:00", "end": "24:00", "timezone": "Europe/Oslo" })),
        [21, 22]
    );
    assert_eq!(
        active_at(json!({ "start": "09:00", "end": "11:00", "timezone": "Mars/Olympus" })),
        [0, 1]
    );
    assert_eq!(active_at(json!({ "start": "09:00", "end": "09:00" })), [0_i64; 0]);
    assert_eq!(active_at(json!({ "start": "9 am", "end": "11:00" })).len(), 24);
}

#[test]
fn a_checklist_of_only_structure_is_blank() {
    assert!(is_blank_checklist(
        "\u{feff}# Checks\r\n\n<!-- add\nsome -->\n```md\n- [ ]\n*\n```\n##"
    ));
    for list in ["- [ ] mail", "#hashtag", "<!-- a --> mail", "# A\nmail"] {
        assert!(!is_blank_checklist(list), "{list}");
    }
}

#[test]
fn a_clock_that_goes_back_does_not_stop_the_ticks() {
    let mut schedule = Schedule::default();
    let every = Some(Duration::from_mins(30));
    schedule.tick(every, &main_session(), at(1_000_000));
    schedule.tick(every, &main_session(), at(0));
    assert!(schedule.next_deadline(at(0)) <= Some(at(8 * 3600)));
}

#[test]
fn a_tick_needs_a_route_unless_none_is_wanted() {
    let tick = Wake::new(main_session(), Cause::Tick, at(0));
    let reasons = NoRoute::ALL.iter().map(|&reason| {
        tick.reason_to_skip(&Situation::new().no_route(reason)).map(SkipReason::as_str)
    });
    assert_eq!(
        Vec::from_iter(reasons),
        [Some("no-route"), Some("unknown-account"), Some("dm-blocked"), None]
    );
}

#[test]
fn a_rejected_key_doubles_the_interval_up_to_sixteenfold() {
    let mut schedule = Schedule::default();
    schedule.tick(Some(Duration::from_secs(100)), &main_session(), at(0));
    let mut conclusion = Conclusion::new(HeartbeatEvent::new(at(0), HeartbeatOutcome::Failed));
    conclusion.failure = Some(cheliped_types::FailureKind::Auth);
    let deadlines = [(); 6].map(|()| {
        schedule.start(Beat::new(Wake::new(main_session(), Cause::Tick, at(0)), at(0)));
        schedule.finish(&conclusion, at(0));
        schedule.next_deadline(at(0)).unwrap()
    });
    assert_eq!(deadlines[1..], [200, 400, 800, 1600, 1600].map(at));
}

#[test]
fn a_schedule_keeps_its_stored_form() {
    let wake = json!({ "session": "agent:main:main", "cause": "interval", "at": 5 });
    let event = json!({
        "ts": 3, "status": "ok-token", "reason": "wake", "preview": "Fine", "durationMs": 2,
        "hasMedia": false, "channel": "chat", "to": "chat:ada", "accountId": "work",
        "silent": true, "indicatorType": "ok",
    });
    let stored = json!({
        "everyMs": 60_000, "nextTick": 9, "wakes": [wake], "starts": [1, 5], "count": 2,
        "beat": { "wake": wake, "startedAt": 5, "number": 2, "noRoute": "target-none" },
        "last": { "number": 1, "session": "agent:main:main", "event": event, "failure": "auth" },
        "lastAlert": { "text": "Fire", "route": { "channel": "chat" }, "at": 1 }, "failures": 1,
    });
    assert_eq!(json!(from::<Schedule>(stored.clone())), stored);
}
