use cheliped::wire::ApprovalListParams;

use super::*;

#[tokio::test(start_paused = true)]
async fn an_approval_shows_its_call_outlasts_thanks_and_records_its_reviewer() {
    let app = App::new().await;
    let run = app.begin(json!([["refund", { "seconds": "2" }]])).await;
    let thanks = app.chat().send("thanks!").await.unwrap().id().to_owned();
    pass(2 * 24 * 3600).await;
    let app = app.crash().await;
    let [approval] = app.gateway.tenant("acme").approvals().await.unwrap().try_into().unwrap();
    assert_eq!((approval.tool.as_str(), approval.reason.as_str()), ("refund", "It moves money."));
    assert_eq!(approval.arguments::<Work>().unwrap(), Work { seconds: 2 });
    assert_eq!((&approval.run, approval.conversation.as_deref()), (&run, Some("one")));
    assert_eq!(app.gateway.call(ApprovalListParams::new()).await.unwrap().len(), 1);

    let sam = || Reviewer::new("sam").reason("within policy");
    app.gateway.tenant("acme").approve(&approval.id, sam()).await.unwrap();
    assert_eq!([app.reply(&run).await, app.reply(&thanks).await], ["took 2", "re thanks!"]);
    app.ann().approve(&approval.id, sam()).await.unwrap();
    assert!(matches!(app.ann().deny(&approval.id, sam()).await, Err(Error::AlreadyResolved(_))));
    let decision = messages(&app.chat()).await.remove(2).decision.unwrap();
    assert_eq!(
        (decision.by.unwrap(), decision.reason.unwrap()),
        ("sam".into(), "within policy".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_denial_tells_the_model_why_and_a_request_lapses_at_its_own_time() {
    let app = App::new().await;
    let run = app.begin(json!([["refund", {}]])).await;
    let id = app.ann().approvals().await.unwrap().remove(0).id;
    app.ann().deny(&id, Reviewer::new("sam").reason("too late")).await.unwrap();
    assert_has(app.reply(&run).await, "it was denied: too late");

    let run = app.begin(json!([["refund", {}]])).await;
    let id = app.ann().approvals().await.unwrap().remove(0).id;
    pass(3 * 24 * 3600).await;
    assert_has(app.reply(&run).await, "nobody approved it in time");
    assert_missing(app.ann().approve(&id, Reviewer::new("sam")).await, Missing::Approval);
    assert_eq!(app.desk.keys(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_is_not_repeated_and_may_be_deferred() {
    let app = App::new().await;
    let approve = async |app: &App| {
        let id = app.ann().approvals().await.unwrap().remove(0).id;
        app.ann().approve(&id, Reviewer::new("sam")).await.unwrap();
        pass(1).await;
    };
    let run = app.begin(json!([["refund", { "seconds": 9 }]])).await;
    approve(&app).await;
    let app = app.crash().await;
    assert_has(app.reply(&run).await, "outcome unknown");

    let run = app.begin(json!([["wire", {}]])).await;
    approve(&app).await;
    let [_, key] = app.desk.keys().try_into().unwrap();
    app.gateway.resolve(&key, "sent").await.unwrap();
    assert_eq!(app.reply(&run).await, "sent");
    assert!(
        messages(&app.chat()).await.iter().any(|it| it.text == "sent" && it.decision.is_some())
    );
}
