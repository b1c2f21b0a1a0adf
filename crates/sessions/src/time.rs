use cheliped_types::Timestamp;

/// `at` in ISO 8601, to the second.
pub fn utc_time(at: Timestamp) -> String {
    jiff::Timestamp::from_second(at.as_millis() / 1000).unwrap_or_default().to_string()
}

/// `at` as a model is told it: with the weekday, the offset and the name of `zone`.
pub fn local_time(at: Timestamp, zone: &jiff::tz::TimeZone) -> String {
    let instant = jiff::Timestamp::from_second(at.as_millis() / 1000).unwrap_or_default();
    let local = zone.to_datetime(instant);
    format!(
        "{:?} {local}{} {}",
        local.weekday(),
        zone.to_offset(instant),
        zone.iana_name().unwrap_or_default()
    )
    .trim_end()
    .into()
}

/// The day of `at` in `zone`, as a model is told it: `Monday 2027-01-04 in Europe/Oslo`.
pub fn local_date(at: Timestamp, zone: &jiff::tz::TimeZone) -> String {
    let instant = jiff::Timestamp::from_second(at.as_millis() / 1000).unwrap_or_default();
    let date = zone.to_datetime(instant).date();
    let place =
        zone.iana_name().map_or_else(|| format!("UTC{}", zone.to_offset(instant)), Into::into);
    format!("{:?} {date} in {place}", date.weekday())
}
