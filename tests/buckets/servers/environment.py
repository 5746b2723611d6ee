"""The variables that keep every cloud client on loopback.

The last step of a credential chain asks a metadata address, which on a cloud machine answers.
"""

import os

ACCESS_KEY = "tfkeep-test-key"
SECRET_KEY = "tfkeep-test-secret"
REGION = "us-east-1"
CLOSED_ADDRESS = "127.0.0.1:9"
CLOSED_ENDPOINT = f"http://{CLOSED_ADDRESS}"
CLOUD_PREFIXES = ("AWS_", "S3_", "GOOGLE_", "GCE_", "GCS_", "CLOUDSDK_")


def loopback_settings(s3=CLOSED_ENDPOINT, gcs=CLOSED_ENDPOINT):
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    hosts = dict.fromkeys([*filter(None, exempt.split(",")), "127.0.0.1", "localhost", "::1"])
    # A star means every host only where it stands alone.
    no_proxy = "*" if exempt == "*" else ",".join(hosts)
    return {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": s3,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": CLOSED_ENDPOINT,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "S3_ENDPOINT": s3,
        "STORAGE_EMULATOR_HOST": gcs,
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": CLOSED_ADDRESS,
        "GCE_METADATA_IP": CLOSED_ADDRESS,
        "CLOUDSDK_CONFIG": "/nonexistent",  # Hides the user's login even where HOME is theirs.
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
    }


def environment(home, s3=CLOSED_ENDPOINT, gcs=CLOSED_ENDPOINT):
    """What to add to a child's environment. `home` is an empty folder."""
    return loopback_settings(s3, gcs) | {
        "HOME": str(home),
        "CLOUDSDK_CONFIG": f"{home}/.config/gcloud",
    }


def confine_to_loopback():
    """Replaces the user's cloud settings in this process, and so in its children."""
    for name in [name for name in os.environ if name.startswith(CLOUD_PREFIXES)]:
        del os.environ[name]
    os.environ.update(loopback_settings())
