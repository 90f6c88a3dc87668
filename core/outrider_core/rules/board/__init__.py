"""The blackboard's keys and values, and the locks on them. Of the rules, it may import only `shared`."""
