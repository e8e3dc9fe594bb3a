import pytest

from redfarm_proto.routing import NoDeviceError
from redfarm_proto.specs import read_reduction
from redfarm_service.routing import choose_routes
from redfarm_store.registry import DRAINING
from redfarm_store.routes import class_route, device_route
from tests.support.farm import job_request, registry_entry

BIG = registry_entry("cpu:0@big")
SMALL = registry_entry("cpu:0@small", memory_bytes=1000)
GPU = registry_entry("gpu:0@big", "b", type="gpu", name="Fast One", has_f64=False)


def routes(selector, devices=(BIG, SMALL, GPU), **spec):
    return set(choose_routes(devices, selector, read_reduction(job_request(**spec).spec)))


def test_a_job_waits_for_every_class_that_suits_it():
    assert routes("") == {class_route(BIG), class_route(GPU)}
    assert routes("", dtype="f64") == {class_route(BIG)}
    assert routes("GPU") == routes("fast one") == {class_route(GPU)}


def test_an_id_never_widens_to_its_class():
    assert routes("gpu:0@big") == {device_route(GPU)}
    assert routes(" CPU:0 ") == {device_route(BIG), device_route(SMALL)}


def test_a_class_is_split_when_some_of_it_is_too_small():
    assert routes("cpu", shape=[1000]) == {device_route(BIG)}


def test_a_base_narrows_the_devices_unless_it_fits_none():
    spec, base = (read_reduction(job_request(dtype=dtype).spec) for dtype in ("f32", "f64"))
    assert choose_routes([BIG, GPU], "", spec, base) == [class_route(BIG)]
    assert choose_routes([BIG, GPU], "gpu", spec, base) == [class_route(GPU)]


def test_a_refusal_gives_each_devices_reason():
    with pytest.raises(NoDeviceError, match=r"small has 1,000 bytes.*big has no f64"):
        routes("", [SMALL, GPU], dtype="f64", shape=[1000])
    with pytest.raises(NoDeviceError, match="no worker"):
        routes("", [])


def test_a_device_out_of_service_is_a_last_resort_only_if_it_may_be_restarting():
    broken = registry_entry("cpu:0@broken", "c", out_of_service="its sums are wrong")
    draining = registry_entry("cpu:0@draining", "d", out_of_service=DRAINING)
    assert routes("", [BIG, broken, draining]) == {class_route(BIG)}
    assert routes("", [broken, draining]) == {class_route(draining)}
    with pytest.raises(NoDeviceError, match="broken is out of service: its sums are wrong"):
        routes(broken.id, [BIG, broken])
