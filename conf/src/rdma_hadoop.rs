//! What RDMA-Hadoop's keys imply for the `ipc.*` keys that are not set.

use crate::Source;
use crate::keys::{self, Key};
use crate::value::Values;
use crate::variables::expand;

/// The text that `key` is to have, with the source of the setting that implies it.
pub(crate) fn implied<'a>(values: &'a Values, key: &str) -> Option<(&'a str, &'a Source)> {
    if key == keys::RDMA_DEVICE.name() {
        let device = values.get(keys::HADOOP_RDMA_DEVICE.name())?;
        Some((&device.text, &device.source))
    } else if key == keys::TRANSPORT.name() {
        transport(values)
    } else if key == keys::RDMA_LINK_LAYER.name() && !values.contains_key(keys::RDMA_DEVICE.name())
    {
        link_layer(values)
    } else {
        None
    }
}

/// `None` if it is unset or has a bad value, which is reported under its own key.
fn switch<'a>(values: &'a Values, key: &Key<Option<bool>>) -> Option<(bool, &'a Source)> {
    let value = values.get(key.name())?;
    let text = expand(values, &value.text).checked().ok()?;
    let is_on = key.parse(&text).ok()??;
    Some((is_on, &value.source))
}

fn transport(values: &Values) -> Option<(&str, &Source)> {
    match (switch(values, &keys::HADOOP_INFINIBAND), switch(values, &keys::HADOOP_ROCE)) {
        (Some((true, source)), _) | (_, Some((true, source))) => Some(("rdma", source)),
        (Some((false, source)), Some((false, _))) => Some(("tcp", source)),
        _ => None,
    }
}

fn link_layer(values: &Values) -> Option<(&str, &Source)> {
    match (switch(values, &keys::HADOOP_INFINIBAND), switch(values, &keys::HADOOP_ROCE)) {
        (Some((true, source)), None | Some((false, _))) => Some(("infiniband", source)),
        (None | Some((false, _)), Some((true, source))) => Some(("ethernet", source)),
        _ => None,
    }
}
