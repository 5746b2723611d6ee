"""The keys, the endpoint and the region come from where botocore finds them."""

import functools
import json

import botocore.loaders
import botocore.session
import pytest
import tfkeep

from tests.buckets.servers.environment import ACCESS_KEY, CLOSED_ENDPOINT, REGION
from tests.buckets.servers.faults import s3_error
from tests.buckets.servers.http_server import Response
from tests.buckets.servers.scripted import as_response, form_of, scope_of
from tests.buckets.services.samples import RECORD_COUNT
from tests.support import error_of

URL = "s3://bucket/data"
ROLE = "arn:aws:iam::123456789012:role/"


@functools.cache
def shared_loader():
    return botocore.loaders.create_loader()


def botocore_session():
    session = botocore.session.Session()
    session.register_component("data_loader", shared_loader())
    return session


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = {name}-SECRET\n"


@pytest.fixture
def offer(settings, issuer, one_object, tmp_path):
    """Leaves only the sources that are named, and adds to the default profile."""
    (identity := tmp_path / "identity").write_text("identity-SECRET")
    (agent := tmp_path / "agent").write_text(issuer.AGENT_TOKEN)
    printed = {"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "process-SECRET"}
    (tmp_path / "printed").write_text(json.dumps(printed | {"SessionToken": "process-session"}))
    in_profile = {
        "role": f"role_arn = {ROLE}role\nsource_profile = caller\n",
        "process": f"credential_process = cat '{tmp_path}/printed'\n",
        "config": keys("config"),
    }
    in_environment = {
        "environment": {"AWS_ACCESS_KEY_ID": "environment", "AWS_SECRET_ACCESS_KEY": "e-SECRET"},
        "identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": identity, "AWS_ROLE_ARN": ROLE + "identity"},
        "container": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/agent",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": agent,
        },
        "instance": {"AWS_EC2_METADATA_DISABLED": "false"},
    }

    def set_up(*sources, config=""):
        profile = "".join(in_profile.get(source, "") for source in sources)
        (tmp_path / "config").write_text(f"# Mine\n[default]\n{profile}{config}")
        default = f"[default]\n{keys('file')}" if "file" in sources else ""
        (tmp_path / "credentials").write_text(f"{default}\n[caller]\n{keys('caller')}")
        settings(
            AWS_ACCESS_KEY_ID=None,
            AWS_SECRET_ACCESS_KEY=None,
            AWS_CONFIG_FILE=tmp_path / "config",
            AWS_SHARED_CREDENTIALS_FILE=tmp_path / "credentials",
            AWS_DEFAULT_REGION=REGION,  # botocore does not read AWS_REGION.
            AWS_ENDPOINT_URL_STS=issuer.url,
            AWS_EC2_METADATA_SERVICE_ENDPOINT=issuer.url,
        )
        for source in sources:
            settings(**in_environment.get(source, {}))

    return set_up


def signers_in(server):
    """The key and the session token of each request for one reading."""
    server.log.clear()
    assert tfkeep.count_records(URL) == RECORD_COUNT
    return [(scope_of(each)[0], each.headers["x-amz-security-token"]) for each in server.log]


def botocores_signer(issuer):
    issuer.issued.clear()
    found = botocore_session().get_credentials()
    return (found.access_key, found.token) if found else (None, None)


ORDER = ["environment", "role", "identity", "file", "process", "config", "container", "instance"]


@pytest.mark.parametrize("first", range(len(ORDER)), ids=ORDER)
def test_each_source_wins_over_all_later_ones(offer, issuer, one_object, first):
    offer(*ORDER[first:])
    (signer,) = set(signers_in(one_object))
    assert signer[0].removesuffix("-1") == ORDER[first]
    assert signer == botocores_signer(issuer)


@pytest.mark.parametrize(
    ("section", "sign"), [('profile "my team"', "="), ("profile 'my team'", ":")]
)
def test_a_profile_is_spelled_in_any_way_that_botocore_takes(
    offer, settings, issuer, one_object, section, sign
):
    offer(config=f"[{section}]\n{keys('team').replace('=', sign)}")
    settings(AWS_PROFILE="my team")
    assert set(signers_in(one_object)) == {botocores_signer(issuer)} == {("team", None)}


def test_without_any_a_public_object_is_read(offer, issuer, one_object):
    offer()
    assert set(signers_in(one_object)) == {botocores_signer(issuer)} == {(None, None)}
    assert issuer.log == []


@pytest.mark.parametrize(
    ("sources", "profile"),
    [
        ([], "source_profile = caller\nexternal_id = ours\nduration_seconds = 7200"),
        ([], "source_profile = chosen\n" + keys("itself")),
        (["role"], "role_session_name = first\n[profile chosen]\nsource_profile = default"),
        (["container"], "credential_source = EcsContainer"),
        (["instance"], "credential_source = Ec2InstanceMetadata"),
        ([], "web_identity_token_file = {folder}/identity"),
    ],
)
def test_a_profiles_role_is_asked_for_as_by_botocore(
    offer, settings, issuer, one_object, tmp_path, sources, profile
):
    def requests_to_sts():
        asked = [(scope_of(each)[0], form_of(each)) for each in issuer.log if each.path == "/"]
        issuer.log.clear()
        return asked

    section = "" if "[" in profile else "[profile chosen]\n"
    role = f"\nrole_arn = {ROLE}chosen\nrole_session_name = mine\n"
    offer(*sources, config=section + profile.format(folder=tmp_path) + role)
    settings(AWS_PROFILE="chosen")
    signers, ours = set(signers_in(one_object)), requests_to_sts()
    assert signers == {botocores_signer(issuer)} == {("chosen-1", "chosen-1-session-SECRET")}
    assert ours == requests_to_sts()


@pytest.mark.parametrize("source", ["role", "identity", "container", "instance"])
def test_keys_are_renewed_once_their_time_is_up(offer, issuer, one_object, source):
    offer(source)
    issuer.lifetime = 0
    signers = signers_in(one_object)
    assert len(set(signers)) == len(signers) > 1


def test_keys_that_s3_calls_expired_are_renewed_in_mid_run(offer, one_object):
    def expire_after_the_listing(request):
        is_refused = "Range" in request.headers and scope_of(request)[0] == "container-1"
        return as_response(s3_error(400, "ExpiredToken")) if is_refused else serve(request)

    offer("container")
    serve, one_object.respond = one_object.respond, expire_after_the_listing
    signers = [key for key, _ in signers_in(one_object)]
    assert (signers[0], signers[-1]) == ("container-1", "container-2")


@pytest.mark.parametrize(
    "config",
    [
        "endpoint_url = {url}/\n",
        "endpoint_url = {closed}\nservices = mine\n"
        "[services mine]\nsts =\n  endpoint_url = {closed}\ns3 =\n  endpoint_url = {url}\n",
    ],
)
def test_the_endpoint_comes_from_the_profile(offer, settings, one_object, config):
    offer("file", config=config.format(url=one_object.url, closed=CLOSED_ENDPOINT))
    # If the profile were overlooked, this region would make a URL that cannot even be tried.
    settings(AWS_ENDPOINT_URL=None, AWS_REGION="not a host")
    assert signers_in(one_object)
    client = botocore_session().create_client("s3", region_name=REGION)
    assert client.meta.endpoint_url.rstrip("/") == one_object.url


@pytest.mark.parametrize("variable", [None, "ap-south-1"])
def test_the_region_comes_from_the_environment_or_the_profile(
    offer, settings, one_object, variable
):
    offer("file", config="region = eu-west-3\n")
    settings(AWS_REGION=None, AWS_DEFAULT_REGION=variable)
    signers_in(one_object)
    assert {scope_of(each)[2] for each in one_object.log} == {variable or "eu-west-3"}
    assert botocore_session().get_config_variable("region") == (variable or "eu-west-3")


@pytest.mark.parametrize(
    ("sources", "config", "variables", "expected"),
    [
        ([], "", {"AWS_ACCESS_KEY_ID": ACCESS_KEY}, "set both, or neither"),
        ([], "", {"AWS_PROFILE": "absent"}, "there is no profile absent"),
        ([], "credential_process = false", {}, "credential_process gave no credentials"),
        ([], "credential_process = echo SECRET", {}, "gave no AccessKeyId"),
        ([], "sso_session = work", {}, "aws configure export-credentials"),
        ([], f"role_arn = {ROLE}a\nsource_profile = default", {}, "AWS's own command"),
        (["identity"], "", {}, "identity cannot be assumed (HTTP 403 AccessDenied)"),
        (["identity"], "", {"AWS_ROLE_ARN": None}, "set AWS_ROLE_ARN"),
        (["identity"], "", {"AWS_WEB_IDENTITY_TOKEN_FILE": "SECRET" * 99}, "does not exist"),
        (["container"], "", {}, "the container's agent gave no credentials for S3 (HTTP 403)"),
    ],
)
def test_a_source_that_fails_is_an_error_and_no_anonymous_request(
    offer, settings, issuer, one_object, sources, config, variables, expected
):
    offer(*sources, config=config)
    settings(**variables)
    issuer.respond = lambda request: as_response(s3_error(403, "AccessDenied", "identity-SECRET"))
    message = error_of("records", "count", URL)
    assert expected in message and "SECRET" not in message.replace("AWS_SECRET_", "")
    assert one_object.log == []


def test_a_machine_without_a_role_reads_public_objects(offer, issuer, one_object):
    offer("instance")
    issuer.respond = lambda request: Response(200 if request.method == "PUT" else 404, body=b"x")
    assert set(signers_in(one_object)) == {(None, None)}
    assert len(issuer.log) == 2
