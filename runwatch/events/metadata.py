"""Instance-metadata services, in any spelling of their addresses."""

PLACES = (
    "169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200", "168.63.129.16",
    "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "metadata.google.internal",
    "metadata.goog", "metadata.tencentyun.com", "instance-data.ec2.internal", "metadata",
    "instance-data",
)  # fmt: skip
