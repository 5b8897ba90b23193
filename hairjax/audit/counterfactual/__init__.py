"""The counterfactual audit: clean-shaven men's photos again, with a beard and with a sham."""
