# Chart values for event logs in an S3 bucket. The Secret is in Elbowroom's namespace.
logStores:
  s3:
    region: eu-west-1
    secret: spark-logs # With AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
