.PHONY: demo demo-geofence demo-payments demo-leaderboard demo-order-routing demo-ingest examples

demo: ## install what is missing, build, and run the bus example (DATA=DIR replays real days)
	@deploy/setup.sh build demo
	@$(MAKE) all examples
	@examples/bus/demo.sh $(BUILD) $(DATA)

demo-geofence: ## the same for the geofence example, which mirrors two databases
	@deploy/setup.sh build geofence
	@$(MAKE) all
	@examples/geofence/demo.sh $(BUILD)

demo-payments: ## the same for the payments example (START=TIME, RATE=payments a minute)
	@deploy/setup.sh build demo
	@$(MAKE) all
	@examples/payments/demo.sh $(BUILD) '$(START)' '$(RATE)'

demo-leaderboard: ## the same for the leaderboard example, a dataflow that survives a crash
	@deploy/setup.sh build demo
	@$(MAKE) all
	@examples/leaderboard/demo.sh $(BUILD)

demo-order-routing: ## the same for the order-routing example
	@deploy/setup.sh build demo
	@$(MAKE) all
	@examples/order_routing/demo.sh $(BUILD)

demo-ingest: ## the same for the ingest example, which loads files into PostgreSQL
	@deploy/setup.sh build geofence
	@$(MAKE) all
	@examples/ingest/demo.sh $(BUILD)

examples: $(BUILD)/examples/late_buses

$(BUILD)/examples/%: $(BUILD)/obj/examples/bus/%.c.o $(BUILD)/libweir.a
	@mkdir -p $(@D)
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@
