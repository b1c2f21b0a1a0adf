use bytes::Bytes;
use cheliped_store::Bus;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::{Schema, TIMEOUT};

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
    // Nothing is sent before this task waits.
    (0..8191).for_each(|_| a.publish("filler", Bytes::new()));
    a.publish("t", "fits".into());
    a.publish("t", "dropped".into());
    assert_eq!(next(&mut ear).await, "fits");
    a.publish("t", "later".into());
    assert_eq!(next(&mut ear).await, "later");
}
