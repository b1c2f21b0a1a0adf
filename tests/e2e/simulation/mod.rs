//! The real gateway on a test clock, over a store that fails, stalls and loses its answers, with
//! nodes that crash. A seed decides everything, so a failure replays.

mod audit;
mod chats;
mod cluster;
mod month;
mod rough;
mod tenants;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::cluster::{Cluster, Weather};

/// Who asks the gateway for something.
#[derive(Debug, Clone, Copy)]
enum Cast {
    OwnersAndGuests,
    Tenants,
}

const CASTS: [Cast; 2] = [Cast::OwnersAndGuests, Cast::Tenants];

/// Plays one seed, checks the guarantees, and returns what happened and how many store calls it took.
fn play(cast: Cast, seed: u64, weather: Weather) -> (Vec<String>, usize) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let played = catch_unwind(AssertUnwindSafe(|| {
        runtime.block_on(async {
            let cluster = Cluster::start(seed, weather);
            if let Cast::Tenants = cast {
                return (tenants::run(&cluster, seed).await, cluster.calls());
            }
            let work = async {
                let (told, written) =
                    tokio::join!(biased; workload::run(&cluster, seed), chats::write(&cluster, seed));
                (told, chats::check(&cluster, &written).await, cluster.calls())
            };
            let (told, replies, calls) = match weather {
                Weather::Rough => rough::befall(&cluster, seed, work).await,
                _ => work.await,
            };
            ([audit::check(&cluster, &told).await, replies].concat(), calls)
        })
    }));
    played.unwrap_or_else(|_| panic!("seed {seed} failed for {cast:?} in {weather:?}; a stormy or rough seed replays with `cargo xtask simulate 1 {seed}`"))
}

fn seed_range(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("CHELIPED_SEEDS") else { return 0..usual };
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn seeds() {
    let range = seed_range(400);
    let mut tally = std::collections::BTreeMap::<String, usize>::new();
    for seed in range.clone() {
        for line in CASTS.into_iter().flat_map(|cast| play(cast, seed, Weather::Stormy).0) {
            *tally.entry(line.split(' ').next().unwrap().into()).or_default() += 1;
        }
    }
    println!("seeds {range:?} held. Runs and replies by final state: {tally:?}");
}

#[test]
fn seeds_in_rough_weather() {
    for seed in seed_range(120) {
        play(Cast::OwnersAndGuests, seed, Weather::Rough);
    }
}

#[test]
fn a_crash_at_every_store_call() {
    for cast in CASTS {
        for call in 0..play(cast, 0, Weather::Calm).1 {
            for took_effect in [false, true] {
                play(cast, 0, Weather::OneCrash { call, took_effect });
            }
        }
    }
}

#[test]
fn a_seed_always_plays_the_same() {
    for seed in 0..5 {
        for cast in CASTS {
            assert_eq!(play(cast, seed, Weather::Stormy), play(cast, seed, Weather::Stormy));
        }
    }
}
