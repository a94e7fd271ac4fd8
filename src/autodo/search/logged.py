log_course = evaluate_on_log = print
