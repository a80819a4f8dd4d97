mod small {
    use crate::Buffer;

    #[test]
    fn a_buffer_is_zeroed_aligned_and_writable_to_its_end() {
        // The last one lies on huge pages.
        for len in [1, 17, (1 << 19) + 1] {
            let mut buffer = Buffer::zeroed(len);
            assert_eq!((buffer.len(), buffer[0], buffer[len - 1]), (len, 0.0, 0.0));
            assert!(buffer.as_ptr().addr().is_multiple_of(64));
            buffer[len - 1] = 1.0;
        }
    }

    #[test]
    fn a_buffer_may_be_empty_but_not_larger_than_the_address_space() {
        assert!(Buffer::zeroed(0).is_empty());
        assert!(Buffer::try_zeroed(usize::MAX / 2).is_none());
    }
}
