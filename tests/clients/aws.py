"""moto on loopback, with a network and a zone, and a few routes of its own for the tests.

Prints its address and the settings of a group as one line of JSON.
"""

import json
import logging
import os
import threading
from typing import Any
from urllib.parse import parse_qs

import boto3
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
logging.getLogger("werkzeug").setLevel(logging.ERROR)
moto = DomainDispatcherApplication(create_backend_app)
# What the next launches get in place of an instance: an error's code, or "lost" for an instance without an answer.
mishaps: list[str] = []
launches: list[dict[str, list[str]]] = []


def client(service: str) -> Any:
    return boto3.client(service, region_name="eu-west-1", endpoint_url=f"http://127.0.0.1:{inner.port}")


def state() -> dict[str, Any]:
    ec2 = client("ec2")
    instances = [it for found in ec2.describe_instances()["Reservations"] for it in found["Instances"]]
    records = client("route53").list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"]
    return {
        "instances": [it for it in instances if it["State"]["Name"] != "terminated"],
        "made": len(instances),
        "volumes": ec2.describe_volumes()["Volumes"],
        "records": [it for it in records if it["Type"] == "A"],
        "launches": launches,
    }


@Request.application
def front(request: Request) -> Response:
    if request.path == "/state":
        return Response(json.dumps(state(), default=str))
    if request.path == "/mishaps":
        mishaps[:] = json.loads(request.get_data())
        return Response("{}")
    body = request.get_data()
    form = parse_qs(body.decode())
    mishap = None
    if form.get("Action") == ["RunInstances"]:
        launches.append(form)
        mishap = mishaps.pop(0) if mishaps else None
    if mishap not in (None, "lost"):
        error = f"<Response><Errors><Error><Code>{mishap}</Code><Message>no</Message></Error></Errors></Response>"
        return Response(error, status=503)
    # moto's smallest page, so that a few instances need several.
    body = body.replace(b"MaxResults=200", b"MaxResults=5")
    passed = Request.from_values(request.path, method=request.method, headers=list(request.headers), data=body)
    reply = Response.from_app(moto, passed.environ)
    # EC2 lets an instance be terminated twice, and moto does not.
    if form.get("Action") == ["TerminateInstances"] and b"InvalidNetworkInterfaceID.NotFound" in reply.get_data():
        return Response("<TerminateInstancesResponse/>")
    return Response(status=502) if mishap else reply


if __name__ == "__main__":
    inner = make_server("127.0.0.1", 0, moto, threaded=True)
    threading.Thread(target=inner.serve_forever, daemon=True).start()
    ec2 = client("ec2")
    # So that no instance has an address that leads off this machine.
    vpc = ec2.create_vpc(CidrBlock="127.77.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"127.77.{number}.0/24", AvailabilityZone=f"eu-west-1{letter}")
        for number, letter in enumerate("ab")
    ]
    ec2.create_key_pair(KeyName="cluster")
    zone = client("route53").create_hosted_zone(Name="test.internal", CallerReference="a")["HostedZone"]["Id"]
    zone = zone.rsplit("/", 1)[-1]
    profile = client("iam").create_instance_profile(InstanceProfileName="worker")["InstanceProfile"]["Arn"]
    interface = {
        "subnets": [it["Subnet"]["SubnetId"] for it in subnets],
        "securityGroup": ec2.create_security_group(GroupName="nodes", Description="nodes", VpcId=vpc)["GroupId"],
    }
    outer = make_server("127.0.0.1", 0, front, threaded=True)
    settings = {
        "endpoint": f"http://127.0.0.1:{outer.port}",
        "accessKey": "test",
        "secretKey": "test",
        "region": "eu-west-1",
        "ami": ec2.describe_images()["Images"][0]["ImageId"],
        "keyName": "cluster",
        "iam-role-arn": profile,
        "tags": [{"key": "team", "value": "a & <b>"}],
        "network": {"route53": zone, "privateZoneName": "test.internal", "eni": [interface]},
    }
    print(json.dumps(settings), flush=True)
    outer.serve_forever()
