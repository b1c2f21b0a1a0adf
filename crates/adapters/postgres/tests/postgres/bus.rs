use std::time::Duration;

use bytes::Bytes;
use cheliped_postgres::Postgres;
use cheliped_store::{Bus, Version};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::{Schema, TIMEOUT, eventually};

/// Returns once `sender` knows of all that `listener` has subscribed to so far.
pub(crate) async fn meet(sender: &Postgres, listener: &Postgres) {
    let topic = format!("meeting:{}", i64::from(Version::fresh()));
    let mut calls = sender.subscribe(&topic);
    // What a node listens to goes ahead of its messages.
    eventually(async || {
        listener.publish(&topic, Bytes::new());
        tokio::time::timeout(Duration::from_millis(200), calls.next()).await.is_ok()
    })
    .await;
}

async fn next(messages: &mut BoxStream<'static, Bytes>) -> Bytes {
    tokio::time::timeout(TIMEOUT, messages.next()).await.unwrap().unwrap()
}

#[tokio::test]
async fn every_node_hears_each_message_once_and_in_order() {
    let Some(schema) = Schema::fresh() else { return };
    let a = schema.open().await;
    let b = schema.open().await;
    let topic = "it's \0 蟹";
    let mut ears = [a.subscribe(topic), b.subscribe(topic)];
    meet(&a, &b).await;
    meet(&b, &a).await;
    let mut sent = vec![Bytes::new(), "same".into(), "same".into(), vec![0; 20_000].into()];
    sent.push((0..=255).cycle().take((1 << 20) - topic.len()).collect());
    sent.extend((0..500).map(|number: u32| Bytes::from(number.to_string())));
    for payload in &sent {
        a.publish("another topic", "unheard".into());
        a.publish(topic, payload.clone());
    }
    for ear in &mut ears {
        for payload in &sent {
            assert!(next(ear).await == payload);
        }
    }
    // An echo of the others would come before this.
    b.publish(topic, "end".into());
    for ear in &mut ears {
        assert_eq!(next(ear).await, "end");
    }
}

#[tokio::test]
async fn long_messages_of_two_nodes_do_not_mix() {
    let Some(schema) = Schema::fresh() else { return };
    let nodes = [schema.open().await, schema.open().await, schema.open().await];
    let mut ear = nodes[2].subscribe("t");
    meet(&nodes[0], &nodes[2]).await;
    meet(&nodes[1], &nodes[2]).await;
    for round in 0..40 {
        nodes[usize::from(round % 2)].publish("t", vec![round; 100_000].into());
    }
    let mut expected = [0, 1];
    for _ in 0..40 {
        let heard = next(&mut ear).await;
        let round = &mut expected[usize::from(heard[0] % 2)];
        assert!(heard == vec![*round; 100_000]);
        *round += 2;
    }
}

#[tokio::test]
async fn what_is_too_large_or_for_another_schema_is_not_heard() {
    let Some(schema) = Schema::fresh() else { return };
    let a = schema.open().await;
    let b = schema.open().await;
    let stranger = Schema::at(&schema.url).open().await;
    let mut near = a.subscribe("t");
    let mut far = b.subscribe("t");
    meet(&a, &b).await;
    stranger.publish("t", "foreign".into());
    stranger.close().await;
    a.publish("t", vec![0; 1 << 20].into());
    a.publish("t", "last words".into());
    a.close().await;
    assert_eq!(next(&mut near).await.len(), 1 << 20);
    assert_eq!(next(&mut far).await, "last words");
}

#[tokio::test]
async fn a_full_queue_drops_the_newest() {
    let Some(schema) = Schema::fresh() else { return };
    let a = schema.open().await;
    let b = schema.open().await;
    let mut ear = b.subscribe("t");
    let _filler = b.subscribe("filler");
    meet(&a, &b).await;
    // Nothing is sent before this task waits.
    (0..8191).for_each(|_| a.publish("filler", Bytes::new()));
    a.publish("t", "fits".into());
    a.publish("t", "dropped".into());
    assert_eq!(next(&mut ear).await, "fits");
    a.publish("t", "later".into());
    assert_eq!(next(&mut ear).await, "later");
}

#[tokio::test]
async fn a_message_goes_only_to_the_nodes_that_listen() {
    let Some(schema) = Schema::fresh() else { return };
    let [a, b, deaf] = [schema.open().await, schema.open().await, schema.open().await];
    let mut ear = b.subscribe("run:1");
    meet(&a, &b).await;
    meet(&a, &deaf).await;
    let (client, mut connection) =
        tokio_postgres::connect(&schema.url, tokio_postgres::NoTls).await.unwrap();
    let (sizes, mut overheard) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
            if let tokio_postgres::AsyncMessage::Notification(it) = message {
                sizes.send(it.payload().len()).unwrap();
            }
        }
    });
    let common = client.query_one(&format!("SELECT channel FROM {}.bus", schema.name), &[]).await;
    client.batch_execute(&format!("LISTEN {}", common.unwrap().get::<_, &str>(0))).await.unwrap();
    // A node that has just connected does not know its audience yet.
    tokio::time::sleep(Duration::from_millis(1100)).await;

    a.publish("unheard", vec![1; 5000].into());
    a.publish("run:1", vec![2; 5000].into());
    assert_eq!(next(&mut ear).await, vec![2; 5000]);
    let _ears = [b.subscribe("all"), deaf.subscribe("all")];
    meet(&a, &b).await;
    meet(&a, &deaf).await;
    a.publish("all", vec![3; 1500].into());
    // On the channel of all nodes, no longer message comes before this one.
    loop {
        let size = tokio::time::timeout(TIMEOUT, overheard.recv()).await.unwrap().unwrap();
        assert!(size < 5000);
        if size >= 2000 {
            break;
        }
    }
}
