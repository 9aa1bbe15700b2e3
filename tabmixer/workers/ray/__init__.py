"""All that imports Ray: start-up, resources, the Tune adapters and the actor."""
