# One host of a farm on several. Redis and the artifact store are elsewhere, and shared by all.
x-shared: &shared
  REDFARM_REDIS: ${REDFARM_REDIS:?set it to the URL of the farm's Redis, such as rediss://:PASSWORD@HOST}
  REDFARM_ARTIFACTS: ${REDFARM_ARTIFACTS:?set it to the farm's store, such as s3://BUCKET/PREFIX}
  # Passed on if they are set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

services:
  redis: !reset null
  front:
    environment: *shared
    depends_on: !reset null
  worker:
    environment: *shared
    depends_on: !reset null
