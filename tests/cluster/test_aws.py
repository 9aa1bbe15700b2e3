"""cluster/aws-stack.yaml and cluster/gpu.yaml, checked against Ray's AWS provider and an in-process mock of AWS."""

import re
from fnmatch import fnmatchcase
from types import SimpleNamespace

import boto3
import pytest
import yaml
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters
from cfnlint.api import lint
from cfnlint.decode import cfn_yaml
from ray.autoscaler._private.aws import config as aws_config
from ray.autoscaler._private.aws import node_provider, utils
from ray.autoscaler._private.util import prepare_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter

from tests.support import ROOT

TEMPLATE = (ROOT / "cluster/aws-stack.yaml").read_text()
CLUSTER_FILE = (ROOT / "cluster/gpu.yaml").read_text()
REGION = yaml.safe_load(CLUSTER_FILE)["provider"]["region"]
ACCOUNT_ID = "123456789012"
SSH_CIDR = "203.0.113.7/32"
SPOT_ROLE_ARN = f"arn:aws:iam::{ACCOUNT_ID}:role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot"


def resolve_resources(**parameters):
    """Return the properties of each resource in the template, with intrinsic functions evaluated."""
    template = cfn_yaml.loads(TEMPLATE)
    values = {name: parameter.get("Default") for name, parameter in template["Parameters"].items()}
    values |= {"AWS::Partition": "aws", "AWS::Region": REGION, "AWS::AccountId": ACCOUNT_ID, "AWS::NoValue": None}
    values |= {"SecurityGroup.GroupId": "sg-stack", "HeadRole": "stack-role", "SshCidr": SSH_CIDR} | parameters

    def resolve_node(node):
        match node:
            case {"Ref": name}:
                return values[name]
            case {"Fn::GetAtt": path}:
                return values[".".join(path)]
            case {"Fn::Sub": text}:
                return re.sub(r"\$\{(.*?)\}", lambda reference: values[reference[1]], text)
            case {"Fn::If": [condition, if_true, if_false]}:
                left, right = resolve_node(template["Conditions"][condition]["Fn::Equals"])
                return resolve_node(if_true if left == right else if_false)
            case dict():
                return {key: resolve_node(value) for key, value in node.items()}
            case list():
                return [resolve_node(item) for item in node]
        return node

    return {name: resolve_node(resource["Properties"]) for name, resource in template["Resources"].items()}


def get_statements():
    (policy,) = resolve_resources()["HeadRole"]["Policies"]
    return policy["PolicyDocument"]["Statement"]


def to_list(value):
    return value if isinstance(value, list) else [value]


def is_allowed(action, arn, context):
    """Evaluate the head's policy. Only Allow statements and StringEquals conditions are supported."""
    for statement in get_statements():
        conditions = statement.get("Condition", {"StringEquals": {}})
        assert (statement["Effect"], list(conditions)) == ("Allow", ["StringEquals"])
        if (
            any(fnmatchcase(action, pattern) for pattern in to_list(statement["Action"]))
            and any(fnmatchcase(arn, pattern) for pattern in to_list(statement["Resource"]))
            and conditions["StringEquals"].items() <= context.items()
        ):
            return True
    return False


def make_arn(resource):
    return f"arn:aws:ec2:{REGION}:{ACCOUNT_ID}:{resource}"


def make_tag_context(prefix, tags):
    return {f"{prefix}/{tag['Key']}": tag["Value"] for tag in tags}


class MockAws:
    """The EC2 and IAM state of one account. `requests` logs each (operation, parameters) pair."""

    def __init__(self):
        self.requests = []
        self.groups = []
        self.profiles = {}
        self.instances = {}

    def deploy_stack(self, **parameters):
        resources = resolve_resources(**parameters)
        group = resources["SecurityGroup"]
        profile = resources["HeadInstanceProfile"]
        self.add_group("sg-stack", group["GroupName"], group["SecurityGroupIngress"])
        self.profiles[profile["InstanceProfileName"]] = profile["Roles"]

    def add_group(self, group_id, name, rules):
        self.groups.append({"GroupId": group_id, "GroupName": name, "VpcId": "vpc-1", "IpPermissions": rules})

    def handle_request(self, operation, parameters):
        self.requests.append((operation, parameters))
        match operation, parameters:
            case "GetInstanceProfile", {"InstanceProfileName": name} if name in self.profiles:
                roles = [{"RoleName": role} for role in self.profiles[name]]
                return {
                    "InstanceProfile": {"Arn": f"arn:aws:iam::{ACCOUNT_ID}:instance-profile/{name}", "Roles": roles}
                }
            case "GetRole", {"RoleName": name} if self.get_requests("CreateRole"):
                return {"Role": {"RoleName": name}}
            case "GetInstanceProfile" | "GetRole", _:
                raise ClientError({"Error": {"Code": "NoSuchEntity"}}, operation)
            case "CreateInstanceProfile", {"InstanceProfileName": name}:
                self.profiles[name] = []
            case "CreateKeyPair", {"KeyName": name}:
                return {"KeyName": name, "KeyMaterial": "dummy"}
            case "DescribeSubnets", _:
                subnet = {"SubnetId": "subnet-1", "VpcId": "vpc-1", "AvailabilityZone": f"{REGION}a"}
                return {"Subnets": [subnet | {"State": "available", "MapPublicIpOnLaunch": True}]}
            case "DescribeSecurityGroups", _:
                return {"SecurityGroups": self.groups}
            case "CreateSecurityGroup", {"GroupName": name}:
                self.add_group("sg-ray", name, [])
            case "AuthorizeSecurityGroupIngress", {"GroupId": group_id, "IpPermissions": rules}:
                next(group for group in self.groups if group["GroupId"] == group_id)["IpPermissions"] += rules
            case "RunInstances", {"TagSpecifications": [{"ResourceType": "instance", "Tags": tags}]}:
                instance_id = f"i-{len(self.instances)}"
                instance = {"InstanceId": instance_id, "Tags": tags, "State": {"Name": "running"}}
                self.instances[instance_id] = instance
                return {"Instances": [instance]}
            case "DescribeInstances", _:
                return {"Reservations": [{"Instances": list(self.instances.values())}]}
        return {}

    def get_requests(self, operation):
        return [parameters for name, parameters in self.requests if name == operation]

    def iter_authorizations(self, operation, parameters):
        """Yield each (action, ARN, condition context) that IAM evaluates for an EC2 request."""
        action = f"ec2:{operation}"
        if operation == "RunInstances":
            context = make_tag_context("aws:RequestTag", parameters["TagSpecifications"][0]["Tags"])
            yield action, make_arn("instance/*"), context
            yield "ec2:CreateTags", make_arn("instance/*"), context | {"ec2:CreateAction": operation}
            yield action, f"arn:aws:ec2:{REGION}::image/ami-1", {}
            resources = [f"subnet/{parameters['SubnetId']}", f"key-pair/{parameters['KeyName']}"]
            resources += [f"security-group/{group_id}" for group_id in parameters["SecurityGroupIds"]]
            for resource in [*resources, "network-interface/*", "volume/*", "spot-instances-request/*"]:
                yield action, make_arn(resource), {}
            yield "iam:CreateServiceLinkedRole", SPOT_ROLE_ARN, {"iam:AWSServiceName": "spot.amazonaws.com"}
            if "IamInstanceProfile" in parameters:
                yield "iam:PassRole", "*", {}
        elif instance_ids := parameters.get("Resources") or parameters.get("InstanceIds"):
            for instance_id in instance_ids:
                context = make_tag_context("aws:ResourceTag", self.instances[instance_id]["Tags"])
                yield action, make_arn(f"instance/{instance_id}"), context
        else:
            yield action, "*", {"aws:RequestedRegion": REGION}


@pytest.fixture
def aws(tmp_path, monkeypatch):
    mock = MockAws()

    def make_api_call(client, operation, parameters):
        validate_parameters(parameters, client.meta.service_model.operation_model(operation).input_shape)
        return mock.handle_request(operation, parameters)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    monkeypatch.setattr(BaseClient, "_make_api_call", make_api_call)
    monkeypatch.setattr(aws_config, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(node_provider, "TAG_BATCH_DELAY", 0)
    yield mock
    utils.resource_cache.cache_clear()


def bootstrap_cluster(text=CLUSTER_FILE):
    return aws_config.bootstrap_aws(prepare_config(yaml.safe_load(text)))


def get_group_ids(config):
    node_types = config["available_node_types"].values()
    return {group_id for node_type in node_types for group_id in node_type["node_config"]["SecurityGroupIds"]}


def test_cfn_lint_accepts_the_template():
    assert lint(TEMPLATE, config={"regions": [REGION], "include_checks": ["I"]}) == []


def test_the_ssh_range_is_required_and_cannot_be_the_whole_internet():
    parameter = cfn_yaml.loads(TEMPLATE)["Parameters"]["SshCidr"]
    candidates = [SSH_CIDR, "198.51.100.0/24", "10.0.0.0/8", "0.0.0.0/0", "128.0.0.0/1", "203.0.113.7", "::/0", ""]
    assert "Default" not in parameter
    assert [cidr for cidr in candidates if re.fullmatch(parameter["AllowedPattern"], cidr)] == candidates[:3]


def test_the_group_admits_only_ssh_from_the_range_and_its_own_members():
    resources = resolve_resources()
    rules = resources["SecurityGroup"]["SecurityGroupIngress"]
    rules += [properties for properties in resources.values() if "IpProtocol" in properties]
    assert rules == [
        {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": SSH_CIDR},
        {"IpProtocol": "-1", "GroupId": "sg-stack", "SourceSecurityGroupId": "sg-stack"},
    ]


def test_ray_uses_the_stacks_group_and_profile_without_modifying_them(aws):
    aws.deploy_stack()
    config = bootstrap_cluster()
    assert get_group_ids(config) == {"sg-stack"}
    assert aws.profiles[config["head_node"]["IamInstanceProfile"]["Arn"].rpartition("/")[2]] == ["stack-role"]
    assert [name for name, _ in aws.requests if not name.startswith(("Get", "Describe"))] == ["CreateKeyPair"]


def test_the_documented_profile_name_bypasses_rays_default_profile(aws):
    (name,) = set(re.findall(r"InstanceProfileName=([\w-]+)", (ROOT / "docs/cluster.md").read_text()))
    aws.deploy_stack(InstanceProfileName=name)
    config = bootstrap_cluster(CLUSTER_FILE.replace("# IamInstanceProfile:", "IamInstanceProfile:"))
    profiles = {
        key: node_type["node_config"].get("IamInstanceProfile")
        for key, node_type in config["available_node_types"].items()
    }
    assert profiles == {"head": {"Name": name}, "a10g": None, "l4": None}
    assert aws.profiles == {name: ["stack-role"]}


def test_without_the_stack_ray_creates_the_documented_defaults(aws):
    config = bootstrap_cluster()
    (ingress,) = aws.get_requests("AuthorizeSecurityGroupIngress")
    policies = {request["PolicyArn"].rpartition("/")[2] for request in aws.get_requests("AttachRolePolicy")}
    assert get_group_ids(config) == {"sg-ray"}
    assert [{"CidrIp": "0.0.0.0/0"}] in [rule.get("IpRanges") for rule in ingress["IpPermissions"]]
    assert policies == {"AmazonEC2FullAccess", "AmazonS3FullAccess"}
    assert config["head_node"]["IamInstanceProfile"]["Arn"].endswith("/ray-autoscaler-v1")


def test_the_role_allows_the_autoscalers_requests_and_no_other_action(aws):
    aws.deploy_stack()
    config = bootstrap_cluster()
    del config["head_node"]  # `ray up` does not upload this key.
    aws.requests.clear()
    provider = node_provider.AWSNodeProvider(config["provider"], config["cluster_name"])
    autoscaling_config = AutoscalingConfig(config, skip_content_hash=True)
    adapter = NodeProviderAdapter(provider, SimpleNamespace(get_cached_autoscaling_config=lambda: autoscaling_config))
    for node_type in "a10g", "l4":
        adapter._launch_nodes_by_type(node_type, 1, "request-1")
    assert adapter.poll_errors() == []
    instance_ids = list(adapter.get_non_terminated())
    assert len(instance_ids) == 2
    provider.set_node_tags(instance_ids[0], {"ray-node-status": "up-to-date"})
    provider.terminate_nodes(instance_ids)

    authorizations = [item for request in aws.requests for item in aws.iter_authorizations(*request)]
    assert [item for item in authorizations if not is_allowed(*item)] == []
    granted_actions = {action for statement in get_statements() for action in to_list(statement["Action"])}
    assert granted_actions == {action for action, _, _ in authorizations}
    assert "ManagedPolicyArns" not in resolve_resources()["HeadRole"]


@pytest.mark.parametrize(
    ("action", "resource", "context"),
    [
        ("ec2:RunInstances", "instance/*", {}),
        ("ec2:RunInstances", "instance/*", {"aws:RequestTag/ray-cluster-name": "other"}),
        ("ec2:RunInstances", "security-group/sg-other", {}),
        ("ec2:RunInstances", "snapshot/snap-1", {}),
        ("ec2:CreateTags", "instance/i-other", {"aws:RequestTag/ray-cluster-name": "tabmixer"}),
        ("ec2:TerminateInstances", "instance/i-other", {}),
        ("ec2:TerminateInstances", "instance/i-other", {"aws:ResourceTag/ray-cluster-name": "other"}),
    ],
)
def test_the_role_denies_access_outside_the_cluster(action, resource, context):
    assert not is_allowed(action, make_arn(resource), context | {"aws:RequestedRegion": REGION})
