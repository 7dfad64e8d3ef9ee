# Each of these adds some objects.
service: true
account: true
