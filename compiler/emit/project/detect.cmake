add_executable(@DETECT@ detect.cpp detector.cpp)
set_target_properties(@DETECT@ PROPERTIES OUTPUT_NAME detect)
target_link_libraries(@DETECT@ PRIVATE @LIBRARY@)
