"""Jobs for render farms. See docs/farm.md."""
